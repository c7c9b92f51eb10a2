"""Adapters give PEFT's results, whatever runs beside them."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from adapters import (
    ADAPTERS,
    copy_model,
    expected_of,
    lora_flags,
    prompt_logprobs,
    random_tensors,
    write_adapter,
)
from dequantizing import write_dequantized
from gguf_conversion import convert_tensors, read_checkpoint, write_gguf
from harness import FIXTURES, Server, failure_of, wait_until
from wire import endless_request

FLAGS = ["--dtype", "float32", "--threads", 2]
LLAMAS = {name: ADAPTERS / name for name in ["llama", "llama_patterns", "llama_sparse"]}
OTHERS = sorted({path.parent.name for path in ADAPTERS.glob("*/expected.json")} - set(LLAMAS))
TOKENS = expected_of("llama")["tokens"]


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return copy_model(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="module")
def server(llama):
    """It has fewer slots than adapters."""
    flags = ["--served-model-name", "base", "--max-loras", 2, "--max-num-batched-tokens", 32]
    with Server(llama, *FLAGS, *flags, *lora_flags(**LLAMAS)) as server:
        yield server


def assert_equals_peft(server, name, adapter, tolerance=1e-4):
    expected = expected_of(adapter)
    logprobs = prompt_logprobs(server, name, expected["tokens"])
    assert logprobs == pytest.approx(expected["logprobs"], abs=tolerance)


@pytest.mark.parametrize("adapter", LLAMAS)
def test_scales_ranks_and_patterns_are_those_of_peft(server, adapter):
    assert_equals_peft(server, adapter, adapter)


def test_the_base_model_is_unchanged(server, llama):
    expected = json.loads((llama / "expected.json").read_text())
    logprobs = prompt_logprobs(server, "base", expected["tokens"])
    assert logprobs == pytest.approx(expected["logprobs"], abs=1e-4)


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("adapter", [*OTHERS, "llama_patterns"])
def test_each_family_equals_peft(tmp_path, adapter, ranks):
    model = copy_model(tmp_path, expected_of(adapter)["model"])
    flags = ["--tensor-parallel-size", ranks, *lora_flags(tuned=ADAPTERS / adapter)]
    with Server(model, *FLAGS, *flags) as server:
        assert_equals_peft(server, "tuned", adapter)


def test_an_adapter_fits_a_checkpoint_that_has_other_names(tmp_path):
    flags = lora_flags(tuned=ADAPTERS / "nemotron_h")
    with Server(copy_model(tmp_path, "nemotron_h_hub"), *FLAGS, *flags) as server:
        assert_equals_peft(server, "tuned", "nemotron_h")


@pytest.mark.parametrize("name", ["llama", "qwen3_5_text"])
def test_an_adapter_fits_a_gguf_file_whose_rows_are_in_another_order(tmp_path, name):
    config, tensors = read_checkpoint(FIXTURES / "models" / name)
    path = write_gguf(tmp_path / "model.gguf", config, convert_tensors(config, tensors))
    with Server(path, *FLAGS, *lora_flags(tuned=ADAPTERS / name)) as server:
        assert_equals_peft(server, "tuned", name)


def test_berts_pooler_is_left_out_of_an_embedder_and_refused_in_a_classifier(tmp_path):
    def write(name, *modules):
        shapes = {"A": [1, 384], "B": [384, 1]}
        tensors = {
            f"{module}.lora_{factor}.weight": (shape, [(at % 5 - 2) / 20 for at in range(384)])
            for module in modules
            for factor, shape in shapes.items()
        }
        return write_adapter(tmp_path / name, tensors, 1)

    value = "encoder.layer.0.attention.self.value"
    flags = lora_flags(plain=write("plain", value), pooled=write("pooled", value, "pooler.dense"))
    with Server("sentence-transformers/all-MiniLM-L6-v2", *flags) as server:
        base, plain, pooled = (
            server.post("/v1/embeddings", model=model, input="A ferry.")["data"][0]["embedding"]
            for model in [server.model, "plain", "pooled"]
        )
        assert '"pooler.dense" is left out' in server.log
    assert base != plain == pooled
    refusal = failure_of(Server("cross-encoder/ms-marco-MiniLM-L6-v2", *flags))
    assert '"pooler.dense" is not one that adapters can change' in refusal


def test_quantized_weights_take_an_adapter(llama):
    with Server(llama, "--quantization", "int8", *lora_flags(tuned=LLAMAS["llama"])) as server:
        logprobs = prompt_logprobs(server, "tuned", TOKENS)
        base = prompt_logprobs(server, server.model, TOKENS)
    wanted = expected_of("llama")["logprobs"]

    def error(found):
        return sum(abs(a - b) for a, b in zip(found, wanted, strict=True))

    assert error(logprobs) < error(base) / 10


@pytest.mark.parametrize(("name", "ranks"), [("awq", 2), ("gptq_desc_act", 1), ("ct_mixed", 2)])
def test_an_adapter_does_to_a_quantized_checkpoint_what_it_does_to_its_plain_weights(
    tmp_path, name, ranks
):
    model = copy_model(tmp_path / "quantized", name, kind="quantized")
    config = json.loads((model / "config.json").read_text())
    recorded = json.loads((model / "expected.json").read_text())
    tokens = recorded["tokens"]
    flags = lora_flags(tuned=write_adapter(tmp_path / "a", random_tensors(config, 4, size=0.2), 4))
    with Server(write_dequantized(model, tmp_path / "plain"), *FLAGS, *flags) as server:
        base = prompt_logprobs(server, server.model, tokens)
        expected = prompt_logprobs(server, "tuned", tokens)
    assert base == pytest.approx(recorded["logprobs"], abs=1e-4)
    assert base != pytest.approx(expected, abs=1)
    with Server(model, *FLAGS, "--tensor-parallel-size", ranks, *flags) as server:
        assert prompt_logprobs(server, "tuned", tokens) == pytest.approx(expected, abs=1e-4)
    with Server(model, "--threads", 1, *flags) as server:  # The default rounds activations.
        assert prompt_logprobs(server, "tuned", tokens) == pytest.approx(expected, abs=0.2)


def test_a_choice_has_the_same_bits_alone_and_beside_other_adapters(server):
    def sample(case):
        model, length = case
        body = {"prompt": TOKENS[:length], "max_tokens": 30, "ignore_eos": True, "seed": length}
        reply = server.complete(model=model, n=2, logprobs=1, **body)
        return [choice["logprobs"] for choice in reply["choices"]]

    cases = [(model, length) for length in [3, 20, 45] for model in ["base", *LLAMAS]]
    alone = [sample(case) for case in cases]
    server.post("/reset_prefix_cache")
    with ThreadPoolExecutor(len(cases)) as pool:
        assert list(pool.map(sample, cases)) == alone
    assert len({json.dumps(result) for result in alone}) == len(cases)


def test_a_prefix_is_cached_for_each_adapter_apart(server):
    def cached(model):
        reply = server.complete(model=model, prompt=TOKENS[::-1], max_tokens=1)
        return reply["usage"]["prompt_tokens_details"]["cached_tokens"]

    models = ["base", *LLAMAS]
    assert [cached(model) for model in models] == [0] * 4
    assert [cached(model) for model in models] == [32] * 4


def test_replies_and_the_list_of_models_name_the_adapter(server):
    entries = server.get("/v1/models")["data"]
    assert [(entry["id"], entry["parent"]) for entry in entries] == [("base", None)] + [
        (name, "base") for name in LLAMAS
    ]
    assert entries[1]["root"] == str(LLAMAS["llama"])
    assert server.get("/v1/models/llama")["parent"] == "base"
    models = ["base", *LLAMAS]
    replies = [server.complete(model=model, prompt=[1], max_tokens=1) for model in models]
    assert [reply["model"] for reply in replies] == models
    assert len({reply["system_fingerprint"] for reply in replies}) == 4
    events = list(server.stream("/v1/completions", model="llama", prompt=[1], max_tokens=2))
    assert {event["model"] for event in events} == {"llama"}
    absent = server.http.post("/v1/completions", json={"model": "absent", "prompt": [1]})
    assert absent.status_code == 404


def test_an_adapter_waits_for_a_slot_and_the_gauge_shows_it(tiny_server, tiny_model, tmp_path):
    config = json.loads((tiny_model / "config.json").read_text())
    paths = {name: write_adapter(tmp_path / name, random_tensors(config, 2), 2) for name in "ab"}
    with (
        tiny_server("--max-loras", 1, *lora_flags(**paths)) as server,
        ThreadPoolExecutor() as pool,
    ):

        def newest_labels():
            samples = [s for s in server.metrics().samples if s.name == "vllm:lora_requests_info"]
            return max(samples, key=lambda sample: sample.value).labels

        with endless_request(server, model="a"):
            waiting = pool.submit(server.complete, model="b", prompt=[1], max_tokens=1)
            wait_until(
                lambda: server.metrics()("vllm:num_requests_waiting_by_reason", reason="deferred")
            )
            labels = newest_labels()
        assert waiting.result()["model"] == "b"
    assert (labels["max_lora"], labels["running_lora_adapters"]) == ("1", "a")
    assert "b" in labels["waiting_lora_adapters"].split(",")


def test_an_adapter_that_overflows_fails_only_its_own_requests(llama, tmp_path):
    config = json.loads((llama / "config.json").read_text())
    wild = write_adapter(tmp_path, random_tensors(config, 2, size=1e25), 2)
    with Server(llama, *FLAGS, *lora_flags(wild=wild, tuned=LLAMAS["llama"])) as server:
        body = {"model": "wild", "prompt": TOKENS, "max_tokens": 5}
        with ThreadPoolExecutor() as pool:
            replies = [
                pool.submit(server.http.post, "/v1/completions", json=body) for _ in range(8)
            ]
            assert_equals_peft(server, "tuned", "llama")
        assert {reply.result().status_code for reply in replies} == {500}
        assert_equals_peft(server, "tuned", "llama")


def test_a_config_as_people_save_it_and_json_in_the_flag(llama, tmp_path):
    source = LLAMAS["llama_patterns"]
    text = (source / "adapter_config.json").read_text().replace("{", '{"trainer": "mine",', 1)
    (tmp_path / "adapter_config.json").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    (tmp_path / "adapter_model.safetensors").symlink_to(source / "adapter_model.safetensors")
    module = json.dumps({"name": "é", "path": str(tmp_path), "base_model_name": "any"})
    with Server(llama, *FLAGS, "--enable-lora", "--lora-modules", module) as server:
        assert_equals_peft(server, "é", "llama_patterns")
        assert 'unknown field "trainer"' in server.log


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (lora_flags(a=LLAMAS["llama"])[1:], "--lora-modules needs --enable-lora"),
        (["--enable-lora", "--lora-modules", "nameless"], "must be NAME=PATH"),
        ([*lora_flags(a=LLAMAS["llama"]), f"a={LLAMAS['llama']}"], 'the name "a" twice'),
        (lora_flags(a="/no/such/folder"), "No such file"),
        (lora_flags(a=ADAPTERS / "phi3"), "was the adapter trained on this model?"),
        (
            [*lora_flags(a=LLAMAS["llama"]), "--max-lora-rank", 2],
            "rank 4, but --max-lora-rank is 2",
        ),
        (
            [*lora_flags(a=LLAMAS["llama"]), "--lora-target-modules", "q_proj"],
            "with this --lora-target-modules",
        ),
        (["--enable-lora", "--lora-target-modules", "_proj"], "no such module"),
        ([*lora_flags(a=LLAMAS["llama"]), "--served-model-name", "a"], "the base model's name"),
        (
            [*lora_flags(b=LLAMAS["llama"]), "--served-model-name", "a", "b"],
            "the base model's name",
        ),
    ],
)
def test_a_mistake_stops_the_start_and_is_named(llama, flags, message):
    assert message in failure_of(Server(llama, *flags), statuses=(1, 2))


def test_target_modules_keep_a_part_of_a_fused_matrix(llama):
    flags = [*lora_flags(a=LLAMAS["llama_sparse"]), "--lora-target-modules", "v_proj", "gate_proj"]
    with Server(llama, *FLAGS, *flags) as server:
        assert_equals_peft(server, "a", "llama_sparse")
