"""Input that is large, or that asks for a large reply, is bounded and holds up nobody else."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from wire import Connection, completion_request, head

CHUNKED = head("POST /v1/completions HTTP/1.1", "Transfer-Encoding: chunked")


@pytest.mark.parametrize(
    "rest",
    [b"2\r\n{}\r\n0\r\nX-Trailer: " + b"a" * 70_000 + b"\r\n\r\n", b"2;name=" + b"a" * 300_000],
    ids=["trailer", "chunk extension"],
)
def test_the_header_limit_covers_the_framing_of_a_chunked_body(tiny, rest):
    with Connection(tiny, CHUNKED + rest) as connection:
        assert connection.read_reply().status == 431
    assert tiny.http.get("/health").status_code == 200


def test_a_field_too_long_for_the_parser_is_refused_under_any_limit(tiny_server):
    with tiny_server("--max-header-bytes", "1M") as server:
        with Connection(server, head("GET /health HTTP/1.1", "X-Long: " + "a" * 70_000)) as client:
            assert client.read_reply().status == 431
        assert server.http.get("/health").status_code == 200


def test_echo_does_not_hide_a_bad_count_of_prompt_logprobs(tiny):
    body = {"prompt": "a", "echo": True, "logprobs": 1, "prompt_logprobs": -5}
    error = tiny.http.post("/v1/completions", json=body).json()["error"]
    assert (error["code"], error["param"]) == (400, "prompt_logprobs")


def test_a_long_text_is_served_if_it_is_to_be_truncated(tiny):
    reply = tiny.complete(prompt="ab " * 100_000, truncate_prompt_tokens=10, max_tokens=1)
    assert reply["usage"]["prompt_tokens"] == 10


def test_a_small_request_overtakes_large_ones_that_are_being_tokenized(tiny_server):
    body = json.dumps({"prompt": "a" * 6_000_000})
    with tiny_server() as server, ThreadPoolExecutor(4) as pool:
        large = [pool.submit(server.http.post, "/tokenize", content=body) for _ in range(4)]
        num_small = 0
        while not all(call.done() for call in large):
            server.complete(prompt="a", max_tokens=1)
            num_small += 1
        assert [call.result().status_code for call in large] == [200] * 4
    # Behind the large ones, one small request would get through for each of them.
    assert num_small > 5 * len(large)


def test_a_burst_past_the_unread_limit_reaches_a_client_that_reads(tiny_server):
    body = {"prompt": [5] * 500, "n": 16, "echo": True, "logprobs": 20, "max_tokens": 2}
    with (
        tiny_server("--max-unread-bytes", "1M", "--max-num-seqs", 4) as server,
        Connection(server, completion_request(body | {"stream": True})) as connection,
    ):
        reply = connection.read_reply()
    assert len(reply.body) > 2 << 20
    assert len(reply.events()) == 16 * 2


def test_text_offsets_skip_the_special_tokens_that_the_text_skips(tiny):
    special = 1
    reply = tiny.complete(prompt="ab", allowed_token_ids=[special], max_tokens=3, logprobs=0)
    assert reply["choices"][0]["text"] == ""
    assert reply["choices"][0]["logprobs"]["text_offset"] == [0, 0, 0]


def test_too_many_chat_alternatives_are_blamed_on_top_logprobs(tiny):
    body = {"messages": [{"role": "user", "content": "a"}], "logprobs": True, "top_logprobs": 21}
    assert (
        tiny.http.post("/v1/chat/completions", json=body).json()["error"]["param"] == "top_logprobs"
    )
