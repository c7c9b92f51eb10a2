"""Input that is large, or that asks for a large reply, is bounded and holds up nobody else."""

import json
from concurrent.futures import ThreadPoolExecutor

from wire import Connection, completion_request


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
