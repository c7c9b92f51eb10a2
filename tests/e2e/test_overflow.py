"""Numbers that leave their type's range give the right tokens or an error, never other tokens."""

import json
import shutil

import pytest
from harness import FIXTURES, Server, failure_of
from scaled_weights import FATAL_TOKEN, write_llama_with_a_fatal_token, write_scaled_llama
from scripted_model import ScriptedModel

TEXT = "/v1/completions"
EXPECTED = json.loads((FIXTURES / "models" / "llama" / "expected.json").read_text())
CORRUPTED = "vllm:corrupted_requests_total"
ARITHMETIC = {
    "default": [],
    "float32": ["--dtype", "float32"],
    "bfloat16": ["--dtype", "bfloat16"],
    "int8": ["--quantization", "int8"],
    "int4": ["--quantization", "int4"],
    "two ranks": ["--tensor-parallel-size", 2],
}


def assert_overflows(server, **body):
    reply = server.http.post(TEXT, json=body)
    assert reply.status_code == 500, reply.text
    assert "logits hold NaN or infinity" in reply.json()["error"]["message"]


@pytest.mark.parametrize("arithmetic", ARITHMETIC)
@pytest.mark.parametrize("factor", [1e10, 1e20], ids=["in a norm", "in a product"])
def test_an_overflow_is_an_error_of_drawing_and_of_scoring(tmp_path, factor, arithmetic):
    write_scaled_llama(tmp_path, gate_proj=10 * factor, up_proj=factor)
    with Server(tmp_path, "--threads", 1, *ARITHMETIC[arithmetic]) as server:
        assert server.metrics()(CORRUPTED) == 0
        assert_overflows(server, prompt=[40, 41, 42], n=3)
        assert_overflows(server, prompt=[40, 41, 42], echo=True, logprobs=1, max_tokens=0)
        scrape = server.wait_until_idle()
    assert scrape(CORRUPTED) == scrape("vllm:request_success_total", finished_reason="error") == 4
    assert scrape("troupe_requests_total", outcome="error") == 2
    assert scrape("troupe_request_errors_total", cause="server") == 2
    assert scrape("vllm:generation_tokens_total") == 0


def test_infinite_logits_end_a_chat_with_an_error_that_is_logged_and_recorded(tmp_path):
    with Server(ScriptedModel(tmp_path, [], gain=1e38).folder, "--threads", 1) as server:
        body = {"messages": [{"role": "user", "content": "Hi"}], "logprobs": True, "n": 2}
        body |= {"request_id": "a", "stream_options": {"include_usage": True}}
        *chunks, last = server.stream("/v1/chat/completions", **body)
        assert [chunk["choices"][0]["finish_reason"] for chunk in chunks] == ["error"] * 2
        (record,) = server.get("/requests")["data"]
        assert record["outcome"] == "error"
        assert last["error"]["message"].endswith(record["error"])
        assert server.log.count(f'request "chatcmpl-a" failed: {record["error"]}') == 1


@pytest.mark.parametrize("arithmetic", ARITHMETIC)
def test_an_overflow_harms_no_other_choice_and_leaves_no_block_behind(tmp_path, arithmetic):
    write_llama_with_a_fatal_token(tmp_path)
    healthy = list(range(20, 60))
    fatal = [*healthy[:35], FATAL_TOKEN, *range(60, 90)]
    body = {"temperature": 0, "logprobs": 0, "logit_bias": {FATAL_TOKEN: -100}, "ignore_eos": True}
    body |= {"stream_options": {"include_usage": True}}

    def parts(prompts):
        events = server.stream(TEXT, prompt=prompts, **body)
        return [part for event in events for part in event.get("choices", [])]

    with Server(tmp_path, "--max-num-batched-tokens", 48, *ARITHMETIC[arithmetic]) as server:
        alone = parts([healthy])
        together = parts([healthy, fatal])
        assert [part for part in together if part["index"] == 0] == alone
        assert [part["finish_reason"] for part in together if part["index"] == 1] == ["error"]
        del body["stream_options"]  # The last chunk is then held for the metrics.
        assert [part for part in parts([healthy, fatal]) if part["index"] == 0] == alone
        assert_overflows(server, prompt=fatal)
        assert server.wait_until_idle()("troupe_kv_blocks", state="cached") <= 1
        assert parts([healthy]) == alone


@pytest.mark.parametrize(
    "factors",
    [
        {"v_proj": 1e5, "o_proj": 1e-5},
        {"v_proj": 1e-9, "o_proj": 1e9},
        {"k_proj": 1e5, "q_proj": 1e-5},
        {"k_proj": 1e-9, "q_proj": 1e9, "v_proj": 1e25, "o_proj": 1e-25},
    ],
    ids=str,
)
def test_the_float16_cache_serves_keys_and_values_beyond_its_range(tmp_path, factors):
    """The factors cancel, so the results are those that transformers gave without them."""
    tokens = EXPECTED["tokens"]
    with Server(write_scaled_llama(tmp_path, **factors), "--threads", 1) as server:
        assert server.metrics()("vllm:cache_config_info", cache_dtype="float16") == 1
        (choice,) = server.complete(prompt=tokens, echo=True, logprobs=0, max_tokens=0)["choices"]
        logprobs = choice["logprobs"]["token_logprobs"][1:]
        assert logprobs == pytest.approx(EXPECTED["logprobs"], abs=40 * 2**-11)
        for length in [20, 50, 90]:
            body = {"max_tokens": 1, "temperature": 0, "return_token_ids": True}
            (choice,) = server.complete(prompt=tokens[:length], **body)["choices"]
            assert choice["token_ids"] == [EXPECTED["likeliest"][length - 1]]


@pytest.mark.parametrize(("family", "dtype"), [("gemma3", "float16"), ("gemma3_text", "half")])
def test_gemma_3_is_refused_in_float16(tmp_path, family, dtype):
    shutil.copytree(FIXTURES / "models" / family, tmp_path, dirs_exist_ok=True)
    shutil.copy(FIXTURES / "tokenizers" / "gemma.json", tmp_path / "tokenizer.json")
    log = failure_of(Server(tmp_path, "--dtype", dtype))
    assert f"a model of type {family} overflows float16; use bfloat16" in log


def test_a_grammar_that_runs_out_of_work_is_an_error_and_not_a_length(tiny):
    strings = [{"type": "string", "maxLength": length} for length in range(1, 3001)]
    allowed = [tiny.post("/tokenize", prompt=text)["tokens"][0] for text in '"x']
    body = {"prompt": "a", "max_tokens": 1000, "structured_outputs": {"json": {"anyOf": strings}}}
    body |= {"allowed_token_ids": allowed, "logit_bias": {allowed[1]: 100}}
    before = tiny.wait_until_idle()
    reply = tiny.http.post(TEXT, json=body)
    assert reply.status_code == 500, reply.text
    assert "too many alternatives are open" in reply.json()["error"]["message"]
    after, errors = tiny.wait_until_idle(), "troupe_request_errors_total"
    assert after(errors, cause="constraint") == before(errors, cause="constraint") + 1
    assert after(errors, cause="server") == before(errors, cause="server")
