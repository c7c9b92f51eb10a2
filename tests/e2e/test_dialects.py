"""A request in any dialect is recorded, counted, bounded and cancelled as a completion is."""

import json

import pytest
from harness import wait_until
from weather_model import named_events
from wire import Connection, endless_request, post_request

ADMIN, ALICE, BOB = KEYS = ["secret-of-admin", "secret-of-alice", "secret-of-bob"]
DIALECTS = {
    "/v1/responses": ("resp_", {"input": "Hi", "max_output_tokens": 3}),
    "/v1/messages": ("msg_", {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 3}),
}
in_each_dialect = pytest.mark.parametrize("path", DIALECTS)
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(scope="module")
def server(tiny_server):
    with tiny_server("--api-key", *KEYS, "--threads", 1, "--max-buffered-bytes", "1M") as server:
        yield server


def as_tenant(key):
    return {"Authorization": f"Bearer {key}"}


@in_each_dialect
def test_a_request_has_metrics_and_a_record_that_is_its_tenants(server, path):
    prefix, body = DIALECTS[path]
    reply = server.http.post(path, json=body | {"request_id": "a"}, headers=as_tenant(ALICE)).json()
    assert reply["id"] == prefix + "a"
    address = f"/requests/{reply['id']}"
    record = server.http.get(address, headers=as_tenant(ALICE)).json()
    assert (
        record["metrics"]["time_to_first_token_ms"]
        == reply["metrics"]["time_to_first_token_ms"]
        > 0
    )
    assert server.http.get(address, headers=as_tenant(BOB)).status_code == 404
    events = named_events(server, path, **body)
    assert sum("metrics" in event.get("response", event) for event in events) == 1


@in_each_dialect
def test_each_refusal_is_counted_once(server, path):
    def count():
        return server.metrics()("troupe_requests_rejected_total")

    before, body = count(), DIALECTS[path][1]
    server.http.post(path, json=body, headers=as_tenant("wrong"))
    for fields in [{"model": "other"}, {"n": 2}, {"temperature": -1}]:
        server.http.post(path, json=body | fields)
    wait_until(lambda: count() >= before + 4)
    assert count() == before + 4
    assert server.metrics()("http_requests_total", handler=path, status="4xx") == 4


@in_each_dialect
@streamed_or_not
def test_closing_the_connection_aborts_the_request(one_slot, path, stream):
    def count(name, **labels):
        return one_slot.metrics()(name, **labels)

    data = json.dumps(DIALECTS[path][1] | {"stream": stream}).encode()
    with endless_request(one_slot):
        before = count("troupe_requests_total", outcome="abort")
        with Connection(one_slot, post_request(path, data)):
            wait_until(lambda: count("troupe_requests_in_flight") == 2)
        wait_until(lambda: count("troupe_requests_total", outcome="abort") == before + 1)
        assert count("troupe_requests_in_flight") == 1


def test_what_a_responses_stream_keeps_for_its_end_is_bounded(server):
    # Five copies of 21 logprobs, of 64 bytes each, pass a megabyte before the 160th token.
    body = {"input": "Hi", "stream": True, "max_output_tokens": 4000, "ignore_eos": True}
    body |= {"include": ["message.output_text.logprobs"], "top_logprobs": 20, "request_id": "big"}
    request = post_request(
        "/v1/responses", json.dumps(body).encode(), headers=[f"Authorization: Bearer {ADMIN}"]
    )
    with Connection(server, request) as connection:
        received = connection.read_until_closed()
    server.wait_until_idle()  # Events that were still queued go with the connection.
    assert "--max-buffered-bytes" in server.get("/requests/resp_big")["error"]
    assert b"response.output_text.done" not in received
    assert received.count(b"event: response.output_text.delta") < 160


def test_settings_too_large_to_send_back_are_refused(server):
    body = {"input": "Hi", "metadata": {"a": "b" * 300_000}, "max_output_tokens": 1}

    def answer(**fields):
        """An earlier request's bytes go back a moment after its reply."""
        reply = server.http.post("/v1/responses", json=body | fields)
        return None if reply.status_code == 503 else reply

    assert wait_until(answer).json()["metadata"] == body["metadata"]
    reply = wait_until(lambda: answer(stream=True))
    assert reply.status_code == 400
    assert "--max-buffered-bytes" in reply.json()["error"]["message"]
