"""The fields and flags of vLLM's replies that client code reads."""

import re

import openai
import pytest
from harness import failure_of
from weather_model import ANSWER, ONE_CALL, REASONED, THOUGHT, WeatherModel

TEXT, CHAT = "/v1/completions", "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Hi"}]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return WeatherModel(tmp_path_factory.mktemp("weather"))


@pytest.fixture(scope="module")
def flagged(model):
    flags = ["--enable-force-include-usage", "--return-tokens-as-token-ids"]
    flags += ["--enable-request-id-headers", "--default-chat-template-kwargs", '{"whole": true}']
    with model.serve(*flags, "--served-model-name", "org/sky model", "other") as server:
        yield server


def nulls(reply):
    return {name for name, value in reply.items() if value is None}


def test_fields_that_were_not_asked_for_are_null(tiny):
    of_prompt = {"prompt_logprobs", "prompt_token_ids"}
    text = tiny.complete(prompt="Hi", max_tokens=1)
    assert nulls(text["choices"][0]) >= of_prompt | {"token_ids"}
    assert nulls(text["usage"]) == {"completion_tokens_details"}
    chat = tiny.post(CHAT, messages=HELLO, max_tokens=1)
    assert nulls(chat) >= of_prompt | {"prompt_text", "service_tier", "kv_transfer_params"}
    assert "token_ids" in nulls(chat["choices"][0])
    assert nulls(chat["choices"][0]["message"]) >= {"refusal", "reasoning", "function_call"}
    for chunk in tiny.stream(TEXT, prompt="Hi", max_tokens=2):
        assert nulls(chunk["choices"][0]) >= {"token_ids", "prompt_token_ids"}
    assert nulls(tiny.post("/tokenize", prompt="Hi")) == {"token_strs"}


def test_the_prompts_text_comes_once(tiny):
    expected = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    body = {"messages": HELLO, "max_tokens": 2, "ignore_eos": True, "return_prompt_text": True}
    assert tiny.post(CHAT, **body)["prompt_text"] == expected
    assert [chunk.get("prompt_text") for chunk in tiny.stream(CHAT, **body)] == [expected, None]


@pytest.mark.parametrize("asked", [None, False, True])
def test_logprobs_name_tokens_by_id_as_the_request_or_else_the_server_says(tiny, flagged, asked):
    fields = {"max_tokens": 1, "return_token_ids": True, "return_tokens_as_token_ids": asked}
    for server in (tiny, flagged):
        as_ids = server is flagged if asked is None else asked
        (choice,) = server.complete(prompt="Hi", logprobs=0, **fields)["choices"]
        names = [*choice["logprobs"]["tokens"], *choice["logprobs"]["top_logprobs"][0]]
        assert (names == 2 * [f"token_id:{choice['token_ids'][0]}"]) == as_ids
        (choice,) = server.post(CHAT, messages=HELLO, logprobs=True, **fields)["choices"]
        name = choice["logprobs"]["content"][0]["token"]
        assert (name == f"token_id:{choice['token_ids'][0]}") == as_ids


def test_reasoning_tokens_are_those_between_the_markers(model, flagged):
    def count(script, **fields):
        body = {"messages": [{"role": "user", "content": model.cue(script)}], "n": 2, **fields}
        body["chat_template_kwargs"] = {"whole": False}
        usage = flagged.post(CHAT, **body)["usage"]
        assert (
            list(flagged.stream(CHAT, **body))[-1]["usage"]["completion_tokens_details"]
            == usage["completion_tokens_details"]
        )
        return usage["completion_tokens_details"]["reasoning_tokens"]

    assert count(REASONED) == 2 * len(model.encode(f"\n{THOUGHT}\n"))
    assert count(REASONED, max_tokens=4) == 2 * 3
    assert count(ANSWER) == 0


def test_forced_usage_is_in_every_chunk(flagged):
    chunks = list(flagged.stream(TEXT, prompt="Hi", max_tokens=2, ignore_eos=True))
    counts = [(len(chunk["choices"]), chunk["usage"]["completion_tokens"]) for chunk in chunks]
    assert counts == [(1, 1), (1, 2), (0, 2)]


def test_default_template_variables_give_way_to_the_requests(model, flagged):
    def tokens(**variables):
        return flagged.post("/tokenize", messages=HELLO, chat_template_kwargs=variables)["tokens"]

    assert tokens() == tokens(whole=None) == model.encode("user: Hi")
    assert tokens(whole=False) == model.encode("Hi")


@pytest.mark.parametrize("text", ["[]", "{", '{"messages": []}'])
def test_bad_default_template_variables_stop_the_start(tiny_server, text):
    flag = "--default-chat-template-kwargs"
    assert flag in failure_of(tiny_server(flag, text), statuses=(2,))


def test_every_reply_has_one_request_id_header_and_never_the_bodys(tiny, flagged):
    assert flagged.http.get("/health", headers={"X-Request-Id": "a"}).headers["X-Request-Id"] == "a"
    for fields in [{}, {"stream": True}, {"n": 0}, {"request_id": "two\nlines"}]:
        reply = flagged.http.post(TEXT, json={"prompt": "Hi", "max_tokens": 1} | fields)
        assert re.fullmatch("[0-9a-f]{32}", reply.headers["X-Request-Id"])
    assert "X-Request-Id" not in tiny.http.get("/health").headers


def test_a_model_is_found_by_a_name_with_a_slash(flagged):
    for name in ["org/sky model", "other"]:
        assert flagged.openai.models.retrieve(name).id == name
        assert flagged.get(f"/v1/models/{name}")["id"] == name
    with pytest.raises(openai.NotFoundError, match="does not exist"):
        flagged.openai.models.retrieve("org")


def test_an_overflow_has_openais_word_for_it(tiny):
    with pytest.raises(openai.BadRequestError, match="context_length_exceeded"):
        tiny.openai.chat.completions.create(model="tiny", messages=HELLO * 1000)


def test_the_tool_parser_counts_each_whole_choice_and_each_delta(model):
    def runs(api, mode, outcome):
        name = "vllm:tool_call_parser_invocations_total"
        return server.metrics()(name, request_type=api, mode=mode, outcome=outcome)

    chat = {"messages": [{"role": "user", "content": model.cue(ANSWER)}]}
    tools = [{"type": "function", "function": {"name": "weather"}}]
    with model.serve() as server:
        server.post(CHAT, **chat)
        server.post(CHAT, **chat, tools=tools, n=2)
        num_chunks = len(list(server.stream(CHAT, **chat, tools=tools)))
        flat = [{"type": "function", "name": "weather"}]
        server.post("/v1/responses", input=model.cue(ONE_CALL), tools=flat)
        assert runs("chat_completions", "non_streaming", "no_tool_call") == 2
        assert runs("chat_completions", "streaming", "no_tool_call") == num_chunks
        assert runs("responses", "non_streaming", "tool_call") == 1
        assert runs("responses", "non_streaming", "no_tool_call") == 0
