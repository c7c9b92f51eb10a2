"""A client's mistake gets an error that names it, and harms no other request."""

import json

import pytest
from harness import wait_until
from wire import endless_request, start_request

TEXT = "/v1/completions"
CHAT = "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Hello"}]
TOOL = {"type": "function", "function": {"name": "time"}}


def case(name, path, body, param, *words, status=400):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return pytest.param(path, data, status, param, words, id=name)


def field(name, value, *words):
    body = {"prompt": "a", name: value}
    return case(f"{name}={str(value)[:16]}", TEXT, body, name, name, *words)


def chat(name, param, *words, **fields):
    return case(name, CHAT, {"messages": HELLO, "tools": [TOOL]} | fields, param, *words)


CASES = [
    case("cut-off JSON", TEXT, b'{"prompt": "a', None, "JSON"),
    case("empty body", TEXT, b"", None, "JSON"),
    case("text after JSON", TEXT, b'{"prompt": "a"} x', None, "JSON"),
    case("invalid UTF-8", TEXT, b'{"prompt": "\xff"}', None, "JSON"),
    case("a list as the body", CHAT, [], None, "object"),
    case("deep nesting", TEXT, b'{"x":' + b"[" * 100_000, None, "64"),
    case("no prompt", TEXT, {}, "prompt", "required"),
    case("no messages", CHAT, {}, "messages", "required"),
    case("empty messages", CHAT, {"messages": []}, "messages", "empty"),
    case("long prompt", TEXT, {"prompt": [10] * 5000}, "prompt", "5000", "4096"),
    case("long chat", CHAT, {"messages": HELLO * 2000}, "messages", "4096"),
    case("long second prompt", TEXT, {"prompt": [[10], [10] * 5000]}, "prompt", "5000"),
    case("long stream", TEXT, {"prompt": [10] * 5000, "stream": True}, "prompt", "5000"),
    case(
        "long output", TEXT, {"prompt": [10] * 97, "max_tokens": 4097}, "max_tokens", "4097", "4096"
    ),
    case("unknown model", CHAT, {"model": "huge", "messages": HELLO}, "model", "huge", status=404),
    case("unknown route", "/v1/nothing", {}, None, "/v1/nothing", status=404),
    case("wrong method", "/v1/models", {}, None, "GET", status=405),
    case("lone top_logprobs", CHAT, {"messages": HELLO, "top_logprobs": 2}, "top_logprobs", "true"),
    case(
        "many top_logprobs",
        CHAT,
        {"messages": HELLO, "logprobs": True, "top_logprobs": 21},
        "top_logprobs",
        "21",
        "20",
    ),
    case(
        "bad prompt_logprobs behind an echo",
        TEXT,
        {"prompt": "a", "echo": True, "logprobs": 1, "prompt_logprobs": -5},
        "prompt_logprobs",
        "-5",
    ),
    case("nothing to tokenize", "/tokenize", {}, "prompt", "required"),
    case("unknown token", "/detokenize", {"tokens": [99999]}, "tokens", "99999"),
    chat("tools without a parser", "tool_choice", "--enable-auto-tool-choice"),
    chat("unknown tool_choice", "tool_choice", "any", "required", tool_choice="any"),
    chat("a call without tools", "tool_choice", "no tools", tool_choice="required", tools=[]),
    chat(
        "unknown tool",
        "tool_choice.function.name",
        "date",
        tool_choice={"function": {"name": "date"}},
    ),
    chat("nameless tool", "tools[1].function.name", "required", tools=[TOOL, {"function": {}}]),
    chat("custom tool", "tools[0].type", "custom", tools=[{"type": "custom"}]),
    chat("a call and a regex", "tool_choice", "guided_regex", tool_choice=TOOL, guided_regex="a"),
    chat(
        "a part with its text under another key",
        "messages[0].content[0].text",
        "required",
        messages=[{"role": "user", "content": [{"type": "text", "content": "Hello"}]}],
    ),
    case(
        "streamed prompt_logprobs",
        TEXT,
        {"prompt": "a", "stream": True, "prompt_logprobs": 1},
        "prompt_logprobs",
        "streamed",
    ),
    field("truncate_prompt_tokens", 4097, "4097", "4096"),
    field("logprobs", -1, "-1", "--max-logprobs"),
    field("temperature", "nan", "finite"),
    field("min_p", "nan", "between 0 and 1"),
    field("tools", [TOOL], "/v1/chat/completions"),
    field("truncation_side", "middle", "left", "right"),
    field("thinking_token_budget", 10, "--reasoning-parser"),
    field("bad_words", [" "], "white space"),
    field("bad_words", ["a"] * 129, "129", "128"),
    field("logprob_token_ids", [5], "logprobs"),
    field("prompt", "", "no tokens"),
    field("prompt", [], "empty"),
    field("prompt", [99999], "99999"),
    field("prompt", [-1], "-1"),
    field("prompt", 7, "string"),
    field("temperature", -0.5, "-0.5", "at least 0"),
    field("temperature", "hot", "hot", "number"),
    field("top_p", 1.5, "1.5", "at most 1"),
    field("top_p", 0, "above 0"),
    field("top_k", -2, "-2", "-1"),
    field("min_p", 1.5, "1.5", "between 0 and 1"),
    field("presence_penalty", 2.5, "2.5", "between -2 and 2"),
    field("frequency_penalty", -2.5, "-2.5", "between -2 and 2"),
    field("repetition_penalty", 0, "above 0"),
    field("n", 0, "at least 1"),
    field("n", 8193, "8193", "8192", "--max-choices"),
    field("n", 1.5, "1.5"),
    field("max_tokens", 0, "echo"),
    field("max_tokens", 2**40, str(2**40)),
    field("min_tokens", 17, "17", "16"),
    field("logprobs", 21, "21", "20"),
    field("logit_bias", {"99999": 1}, "99999"),
    field("logit_bias", {"ten": 1}, "ten"),
    field("allowed_token_ids", [], "empty"),
    field("stop_token_ids", [99999], "99999"),
    field("stop", ["a"] * 65, "65", "64"),
    field("stop", "a" * 1025, "1025", "1024"),
    field("stream_options", {"include_usage": True}, "stream"),
    field("use_beam_search", True, "not supported"),
    field("suffix", "end", "not supported"),
]


@pytest.mark.parametrize(("path", "data", "status", "param", "words"), CASES)
def test_the_error_names_the_mistake(tiny, path, data, status, param, words):
    reply = tiny.http.post(path, content=data)
    assert reply.status_code == status, reply.text
    error = reply.json()["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    assert (error["code"], error["param"]) == (status, param)
    for word in words:
        assert word in error["message"]


def test_an_image_part_is_refused_by_its_place(tiny):
    content = [{"type": "image_url", "image_url": {"url": "data:,"}}]
    reply = tiny.http.post(CHAT, json={"messages": [{"role": "user", "content": content}]})
    assert reply.status_code == 400
    assert "messages[0].content[0].type" in reply.json()["error"]["message"]


def test_running_and_queued_requests_outlive_every_mistake(one_slot):
    request = {"prompt": "The play", "seed": 1, "max_tokens": 50, "logprobs": 2}
    expected = one_slot.complete(**request)["choices"]
    before = one_slot.wait_until_idle()
    with endless_request(one_slot) as running, start_request(one_slot, **request) as queued:
        for path, data, status, *_ in (case.values for case in CASES):
            assert one_slot.http.post(path, content=data).status_code == status
        generated = one_slot.metrics()("vllm:generation_tokens_total")
        wait_until(lambda: one_slot.metrics()("vllm:generation_tokens_total") > generated)
        assert one_slot.metrics()("troupe_requests_in_flight") == 2
        running.close()
        assert queued.read_reply().json()["choices"] == expected
    after = one_slot.wait_until_idle()
    assert after("troupe_requests_total") - before("troupe_requests_total") == 2
    assert after("troupe_requests_total", outcome="error") == 0
