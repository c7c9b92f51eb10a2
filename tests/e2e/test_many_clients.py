"""A thousand clients at once, on a KV cache that holds a few dozen of them."""

from contextlib import ExitStack

from harness import wait_until
from usage import MIB, allow_many_connections, memory_bytes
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
    choices = [part["choices"][0] for part in reply.parts()]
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


def test_the_memory_of_a_burst_goes_back_once_the_server_is_idle(tiny_server):
    allow_many_connections()
    body = {"prompt": [10], "n": 4, "max_tokens": 16, "ignore_eos": True, "logprobs": 20}
    # Cached blocks rightly stay resident, and this burst would leave 16 MiB of them.
    with tiny_server("--num-gpu-blocks-override", 512, "--threads", 1) as server:
        server.complete(**body)
        before = memory_bytes(server, "VmRSS")
        with ExitStack() as stack:
            request = completion_request(body | {"unused": "x" * 50_000})
            clients = [stack.enter_context(Connection(server, request[:-1])) for _ in range(1000)]
            for client in clients:
                client.send(request[-1:])
            assert {client.read_reply().status for client in clients} == {200}
        assert memory_bytes(server, "VmHWM") - before > 40 * MIB
        # The peak depends on timing, but what stays does not: 16 to 21 MiB, of text to draft from
        # and of the pages that the last 1,000 records are scattered over.
        wait_until(lambda: memory_bytes(server, "VmRSS") - before < 30 * MIB)
