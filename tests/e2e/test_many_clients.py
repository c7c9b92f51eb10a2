"""A thousand clients at once, on a KV cache that holds a few dozen of them."""

from contextlib import ExitStack

from usage import allow_many_connections
from wire import Connection, completion_request

NUM_CLIENTS = 1000
NUM_TOKENS = 256


def request_of(client):
    return {
        "prompt": f"Client {client} asks",
        "request_id": str(client),
        "seed": client,
        "min_tokens": NUM_TOKENS,
        "max_tokens": NUM_TOKENS,
        "return_token_ids": True,
    }


def tokens_of(reply):
    assert reply.status == 200, reply.body
    is_stream = reply.headers.get_content_type() == "text/event-stream"
    choices = [part["choices"][0] for part in (reply.events() if is_stream else [reply.json()])]
    assert choices[-1]["finish_reason"] == "length"
    return [token for choice in choices for token in choice["token_ids"]]


def test_every_client_gets_its_whole_answer_through_preemptions(tiny_server):
    allow_many_connections()
    flags = "--num-gpu-blocks-override", 512, "--admission-policy", "optimistic", "--threads", 1
    with tiny_server(*flags) as server, ExitStack() as stack:
        connections = [stack.enter_context(Connection(server)) for _ in range(NUM_CLIENTS)]
        for client, connection in enumerate(connections):
            connection.send(completion_request(request_of(client) | {"stream": client % 4 == 0}))
        answers = [tokens_of(connection.read_reply()) for connection in connections]
        scrape = server.wait_until_idle()
        records = server.get("/requests")["data"]

        assert [len(answer) for answer in answers] == [NUM_TOKENS] * NUM_CLIENTS
        assert scrape("vllm:num_preemptions_total") > 0
        assert scrape("vllm:generation_tokens_total") == NUM_CLIENTS * NUM_TOKENS
        assert scrape("troupe_requests_total") == NUM_CLIENTS
        preempted = [each["id"] for each in records if each["metrics"]["num_preemptions"] > 0]
        for client in [int(name.removeprefix("cmpl-")) for name in preempted[:10]]:
            alone = server.complete(**request_of(client))
            assert answers[client] == alone["choices"][0]["token_ids"]
