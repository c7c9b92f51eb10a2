"""--kv-cache-dtype fp8 on the CPU. test_devices.py has it on GPUs."""

import json
import statistics

import pytest
from harness import FIXTURES, Server, failure_of
from scaled_weights import write_scaled_llama

EXPECTED = json.loads((FIXTURES / "models" / "llama" / "expected.json").read_text())
CONFIG = json.loads((FIXTURES / "models" / "llama" / "config.json").read_text())
FP8 = ["--kv-cache-dtype", "fp8"]
# A key and a value are each rounded by up to 2^-5, at random.
TOLERANCE = 2 * 2**-5


def median_error(server):
    reply = server.complete(prompt=EXPECTED["tokens"], echo=True, logprobs=0, max_tokens=0)
    found = reply["choices"][0]["logprobs"]["token_logprobs"][1:]
    return statistics.median(abs(a - b) for a, b in zip(found, EXPECTED["logprobs"], strict=True))


@pytest.mark.parametrize(("name", "ranks"), [("fp8", 1), ("fp8_e4m3", 2), ("fp8_e5m2", 1)])
def test_each_spelling_stores_a_byte_for_an_element_and_stays_near(tmp_path, name, ranks):
    heads = CONFIG["num_hidden_layers"] * CONFIG["num_key_value_heads"] // ranks
    block_bytes = 16 * heads * 2 * (CONFIG["head_dim"] + 2)
    flags = ["--kv-cache-dtype", name, "--tensor-parallel-size", ranks]
    flags += ["--kv-cache-memory-bytes", 101 * block_bytes]  # One block is for padding.
    with Server(write_scaled_llama(tmp_path), *flags) as server:
        labels = {"cache_dtype": "fp8", "num_gpu_blocks": "100"}
        assert server.metrics()("vllm:cache_config_info", **labels) == 1
        assert median_error(server) < TOLERANCE


def test_keys_and_values_far_from_one_need_no_calibration(tmp_path):
    """The factors cancel, so the results are those that transformers gave without them."""
    write_scaled_llama(tmp_path, k_proj=1e-9, q_proj=1e9, v_proj=1e25, o_proj=1e-25)
    with Server(tmp_path, *FP8, "--threads", 1) as server:
        assert median_error(server) < TOLERANCE


def test_a_value_that_no_scale_can_hold_is_an_error(tmp_path):
    write_scaled_llama(tmp_path, v_proj=1e36, o_proj=1e-36)
    with Server(tmp_path, *FP8, "--threads", 1) as server:
        reply = server.http.post("/v1/completions", json={"prompt": EXPECTED["tokens"][:20]})
    assert reply.status_code == 500
    assert "logits hold NaN or infinity" in reply.json()["error"]["message"]


def test_chunks_forks_prefix_hits_and_preemption_change_nothing(tmp_path):
    def ask(server, **fields):
        body = {"prompt": EXPECTED["tokens"][:75], "max_tokens": 40, "ignore_eos": True}
        reply = server.complete(**body, logprobs=0, return_token_ids=True, **fields)
        choice = reply["choices"][-1]
        return (choice["token_ids"], choice["logprobs"]["token_logprobs"]), reply["metrics"]

    write_scaled_llama(tmp_path)
    with Server(tmp_path, *FP8, "--threads", 1) as server:
        alone, _ = ask(server, seed=100)
    flags = ["--max-num-batched-tokens", 13, "--threads", 2, "--admission-policy", "optimistic"]
    with Server(tmp_path, *FP8, *flags, "--num-gpu-blocks-override", 12) as server:
        crowded, metrics = ask(server, seed=97, n=4)
        assert metrics["num_preemptions"] > 0
        cached, metrics = ask(server, seed=100)
        assert metrics["cached_tokens"] > 0
    assert crowded == cached == alone


@pytest.mark.parametrize(
    ("flags", "ending"),
    [(["--dtype", "fp8"], "bfloat16\n"), (["--kv-cache-dtype", "nvfp4"], "bfloat16, fp8\n")],
)
def test_other_uses_are_refused_with_the_types_that_there_are(tiny_server, flags, ending):
    log = failure_of(tiny_server(*flags), statuses=[2])
    assert f"use one of: auto, float32, float16, {ending}" in log
