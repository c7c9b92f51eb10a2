"""The rules that clients of a stream rely on. Random weights split and mangle many characters."""

import time

import pytest
from harness import FIXTURES, read_events
from tokenizers import Tokenizer
from wire import Connection, completion_request, endless_request

TEXT = "/v1/completions"
CHAT = "/v1/chat/completions"
PROMPTS = {TEXT: {"prompt": "The play"}, CHAT: {"messages": [{"role": "user", "content": "Go"}]}}
TOKENIZER = Tokenizer.from_file(str(FIXTURES / "tokenizers" / "smollm2.json"))
N = 8
ONE_SLOT = "--max-num-seqs", 1, "--threads", 1
QUEUED = {"prompt": "a", "stream": True, "max_tokens": 3, "ignore_eos": True}

both_routes = pytest.mark.parametrize("path", [TEXT, CHAT])


def request_for(path):
    """The stop tokens end the choices at different times."""
    common = {"n": N, "seed": 1, "max_tokens": 120, "return_token_ids": True}
    return PROMPTS[path] | common | {"stop_token_ids": [100, 101, 102]}


def by_choice(chunks):
    choices = [choice for chunk in chunks for choice in chunk["choices"]]
    return [[choice for choice in choices if choice["index"] == index] for index in range(N)]


def text_of(choice):
    if "text" in choice:
        return choice["text"]
    return choice["delta" if "delta" in choice else "message"]["content"]


@both_routes
def test_a_stream_joins_to_the_whole_reply(tiny, path):
    logprobs = {"logprobs": 2} if path == TEXT else {"logprobs": True, "top_logprobs": 2}
    request = request_for(path) | logprobs
    whole = tiny.post(path, **request)["choices"]
    assert {choice["finish_reason"] for choice in whole} == {"stop", "length"}
    for choice, parts in zip(whole, by_choice(tiny.stream(path, **request)), strict=True):
        assert "".join(map(text_of, parts)) == text_of(choice)
        assert [part["token_ids"] for part in parts] == [[token] for token in choice["token_ids"]]
        for name, values in choice["logprobs"].items():
            assert [value for part in parts for value in part["logprobs"][name]] == values
        assert parts[-1]["finish_reason"] == choice["finish_reason"]
        assert parts[-1]["stop_reason"] == choice["stop_reason"]


def test_split_characters_are_held_and_invalid_bytes_replaced(tiny):
    chunks = tiny.stream(TEXT, **request_for(TEXT) | {"stop_token_ids": [], "ignore_eos": True})
    streams = by_choice(chunks)
    for parts in streams:
        ids = [part["token_ids"][0] for part in parts]
        assert "".join(map(text_of, parts)) == TOKENIZER.decode(ids)
    texts = [part["text"] for parts in streams for part in parts]
    assert "" in texts
    assert "\ufffd" in "".join(texts)


@both_routes
def test_choices_appear_in_order_and_finish_once(one_slot, tiny, path):
    for server in [tiny, one_slot]:
        chunks = list(server.stream(path, **request_for(path)))
        assert len({(chunk["id"], chunk["created"], chunk["object"]) for chunk in chunks}) == 1
        indices = [chunk["choices"][0]["index"] for chunk in chunks]
        assert list(dict.fromkeys(indices)) == list(range(N))
        for *parts, last in by_choice(chunks):
            assert [part["finish_reason"] for part in parts] == [None] * len(parts)
            assert last["finish_reason"] in {"stop", "length"}


def test_the_role_is_sent_once(tiny):
    for first, *rest in by_choice(tiny.stream(CHAT, **request_for(CHAT))):
        assert first["delta"]["role"] == "assistant"
        assert not any("role" in part["delta"] for part in rest)


@both_routes
def test_usage_comes_last_with_no_choices(tiny, path):
    *chunks, last = tiny.stream(path, stream_options={"include_usage": True}, **request_for(path))
    assert last["choices"] == []
    assert last["usage"]["completion_tokens"] == len(chunks)
    assert last["usage"]["prompt_tokens"] == tiny.post("/tokenize", **PROMPTS[path])["count"]
    assert not any(chunk.get("usage") or "metrics" in chunk for chunk in chunks)


def test_without_usage_the_last_token_carries_the_metrics(tiny):
    *chunks, last = tiny.stream(TEXT, **request_for(TEXT))
    assert len(last["choices"]) == 1
    assert last["metrics"]["output_tokens"] == len(chunks) + 1
    assert not any(chunk.get("usage") or "metrics" in chunk for chunk in chunks)


def test_continuous_usage_counts_each_token(tiny):
    options = {"include_usage": True, "continuous_usage_stats": True}
    chunks = tiny.stream(TEXT, prompt=[10], max_tokens=3, ignore_eos=True, stream_options=options)
    assert [chunk["usage"]["total_tokens"] for chunk in chunks] == [2, 3, 4, 4]


def test_a_queued_stream_gets_its_headers_before_any_token(one_slot):
    request = completion_request({"prompt": "a", "stream": True})
    with endless_request(one_slot), Connection(one_slot, request) as connection:
        reply = connection.read_head()
    assert (reply.status, reply.headers.get_content_type()) == (200, "text/event-stream")


def test_a_stream_asks_nginx_not_to_buffer_it(tiny):
    reply = tiny.http.post(TEXT, json={"prompt": "a", "stream": True})
    assert reply.headers["X-Accel-Buffering"] == "no"


def test_a_queued_stream_gets_a_comment_each_interval_and_then_its_tokens(tiny_server):
    request = completion_request(QUEUED)
    with tiny_server(*ONE_SLOT, "--sse-keep-alive-interval", 0.2) as server:
        with endless_request(server):
            start = time.monotonic()
            connection = Connection(server, request)
            connection.read_head()
            assert [connection.read_chunk() for _ in range(3)] == [b": keep-alive\n\n"] * 3
            assert time.monotonic() - start >= 3 * 0.2
        with connection:
            assert len(list(read_events(iter(connection.read_chunk, b"")))) == 3
            time.sleep(0.5)  # No comment may follow the end of the stream.
            connection.send(completion_request({"prompt": "a"}))
            assert connection.read_reply().status == 200


def test_an_interval_of_zero_sends_no_comment(tiny_server):
    with tiny_server(*ONE_SLOT, "--sse-keep-alive-interval", 0) as server:
        with endless_request(server):
            connection = Connection(server, completion_request(QUEUED))
            connection.read_head()
            time.sleep(0.3)
        with connection:
            assert connection.read_chunk().startswith(b"data: ")


def test_no_comment_comes_while_the_answer_may_still_be_503(tiny_server):
    flags = "--sse-keep-alive-interval", 0.05, "--max-queue-time", 1
    with tiny_server(*ONE_SLOT, *flags) as server, endless_request(server):
        assert server.http.post(TEXT, json=QUEUED).status_code == 503


def test_characters_that_unicode_takes_for_line_ends_stay_inside_their_event(tiny):
    text = "a\x85b\u2028c\u2029d\r\n\ne"
    chunks = tiny.stream(TEXT, prompt=text, echo=True, max_tokens=0)
    assert "".join(chunk["choices"][0]["text"] for chunk in chunks) == text
