"""A seeded request gives the same tokens and logprobs, bit for bit, whatever goes on around it."""

import json
import math
import uuid

import pytest
from harness import FIXTURES, SMOLLM2, Server, wait_until
from wire import start_request

PASSAGE = json.loads((FIXTURES / "real" / "SmolLM2-135M-Instruct.logprobs.json").read_text())
BLOCK_SIZE = 16
PROMPT = PASSAGE["tokens"][:150]  # Nine blocks and part of a tenth.
OUTPUT = 32
SEED = 100


def ask(server, **fields):
    """A new salt keeps the request away from any prefix that is cached."""
    request = {
        "prompt": PROMPT,
        "max_tokens": OUTPUT,
        "ignore_eos": True,
        "seed": SEED,
        "temperature": 0.9,
        "top_p": 0.95,
        "frequency_penalty": 0.3,
        "repetition_penalty": 1.1,
        "logprobs": 3,
        "return_token_ids": True,
        "cache_salt": uuid.uuid4().hex,
    }
    return server.complete(**request | fields)


def result(reply, index=0):
    choice = reply["choices"][index]
    return choice["token_ids"], choice["logprobs"], choice["text"]


def accepted(reply):
    return reply["metrics"]["speculative_decoding"]["num_accepted_draft_tokens"]


def count_steps(server):
    return server.wait_until_idle()("vllm:iteration_tokens_total_count")


@pytest.fixture(scope="module")
def alone():
    # A server that has timed no steps yet cuts no prompt to fit.
    with Server(SMOLLM2, "--no-speculation") as server:
        reply = ask(server)
        assert count_steps(server) == OUTPUT  # So the prompt was read in one step.
    assert reply["metrics"]["cached_tokens"] == 0
    assert len(reply["choices"][0]["token_ids"]) == OUTPUT
    return result(reply)


def test_another_seed_gives_other_tokens(smollm2, alone):
    assert result(ask(smollm2, seed=SEED + 1))[0] != alone[0]


def test_a_batch_of_32_changes_nothing(smollm2, alone):
    others = [PASSAGE["tokens"][20 * i :][: 1 + i % 9] for i in range(31)]
    with start_request(smollm2, prompt=others, max_tokens=4000, ignore_eos=True):
        wait_until(lambda: smollm2.metrics()("vllm:num_requests_running") == 31, timeout=120)
        before = smollm2.metrics()("vllm:generation_tokens_total")
        reply = ask(smollm2)
        after = smollm2.metrics()
    assert after("vllm:num_requests_running") >= 31
    assert after("vllm:generation_tokens_total") - before >= 32 * OUTPUT
    assert result(reply) == alone


def test_being_one_of_n_choices_changes_nothing(smollm2, alone):
    reply = ask(smollm2, n=4, seed=SEED - 2)
    assert reply["metrics"]["shared_prompt_tokens"] == 3 * len(PROMPT)
    assert result(reply, 2) == alone


def test_a_cached_prefix_changes_nothing(smollm2, alone):
    salt = uuid.uuid4().hex
    ask(smollm2, prompt=PROMPT[:90], max_tokens=1, cache_salt=salt)
    for known in [90, len(PROMPT)]:
        reply = ask(smollm2, cache_salt=salt)
        assert reply["metrics"]["cached_tokens"] == known - known % BLOCK_SIZE
        assert result(reply) == alone


def test_another_chunk_size_changes_nothing(alone):
    with Server(SMOLLM2, "--max-num-batched-tokens", 13) as server:
        reply = ask(server)
        assert result(reply) == alone
        assert count_steps(server) == math.ceil(len(PROMPT) / 13) + OUTPUT - 1 - accepted(reply)


def test_speculation_changes_nothing(alone):
    salt = uuid.uuid4().hex
    with Server(SMOLLM2, "--spec-method", "ngram", "--spec-tokens", 6) as server:
        assert result(ask(server, cache_salt=salt)) == alone
        reply = ask(server, cache_salt=salt)  # The first reply is its draft.
    assert accepted(reply) > OUTPUT / 2
    assert result(reply) == alone


@pytest.mark.parametrize("threads", [1, 3])
def test_another_thread_count_changes_nothing(alone, threads):
    with Server(SMOLLM2, "--threads", threads) as server:
        (info,) = [s for s in server.metrics().samples if s.name == "troupe_build_info"]
        assert f" {threads} thread" in info.labels["device"]
        assert result(ask(server)) == alone


@pytest.mark.parametrize("caching", ["--enable-prefix-caching", "--no-enable-prefix-caching"])
def test_preemption_changes_nothing(alone, caching):
    # Three choices share 9 blocks and grow to 3 more each. With 15, the youngest must give way.
    flags = ["--num-gpu-blocks-override", 15, "--admission-policy", "optimistic", caching]
    with Server(SMOLLM2, *flags) as server:
        reply = ask(server, n=3, seed=SEED - 2)
        record = reply["metrics"]["choices"][2]
        assert record["num_preemptions"] > 0
        assert record["recomputed_tokens"] > 0
        assert server.metrics()("vllm:num_preemptions_total") == reply["metrics"]["num_preemptions"]
        assert result(reply, 2) == alone


@pytest.mark.parametrize("bits", ["int8", "int4"])
def test_quantizing_does_not_depend_on_load_either(bits):
    with Server(SMOLLM2, "--quantization", bits, "--threads", 1, "--no-speculation") as server:
        alone = result(ask(server))
    flags = ["--num-gpu-blocks-override", 15, "--admission-policy", "optimistic"]
    flags += ["--max-num-batched-tokens", 47, "--spec-method", "ngram", "--spec-tokens", 6]
    with Server(SMOLLM2, "--quantization", bits, *flags) as server:
        reply = ask(server, n=3, seed=SEED - 2, cache_salt="both")
        drafted = ask(server, cache_salt="both")
    assert reply["metrics"]["choices"][2]["num_preemptions"] > 0
    assert accepted(drafted) > OUTPUT / 2
    assert result(reply, 2) == result(drafted) == alone
