"""Through Ray's proxy, a client gets what the engine itself would give."""

from concurrent.futures import ThreadPoolExecutor

import anthropic
import pytest
from cluster import API_KEY, PROXY, endless_request, eventually, total, wait_until_idle
from troupe_ray.relay import lost_events

CHAT = {
    "model": "tiny",
    "messages": [{"role": "user", "content": "Name three rivers. 河"}],
    "n": 3,
    "seed": 7,
    "max_tokens": 6,
    "extra_body": {"ignore_eos": True},
}


def check_metrics_object(metrics):
    assert metrics["output_tokens"] == 18
    assert [(c["index"], c["output_tokens"]) for c in metrics["choices"]] == [
        (0, 6),
        (1, 6),
        (2, 6),
    ]
    assert 0 < metrics["arrival_to_first_token_ms"] < metrics["e2e_time_ms"]


def plain_texts(endpoint):
    reply = endpoint.openai.chat.completions.create(**CHAT)
    assert reply.usage.completion_tokens == 18
    check_metrics_object(reply.metrics)
    return [choice.message.content for choice in reply.choices]


def streamed_texts(endpoint):
    *chunks, last = endpoint.openai.chat.completions.create(
        **CHAT, stream=True, stream_options={"include_usage": True}
    )
    assert len(chunks) == last.usage.completion_tokens == 18
    check_metrics_object(last.metrics)
    texts = ["", "", ""]
    for chunk in chunks:
        texts[chunk.choices[0].index] += chunk.choices[0].delta.content
    return texts


@pytest.mark.parametrize("texts_from", [plain_texts, streamed_texts])
def test_both_replicas_give_the_sdk_several_choices_with_their_metrics(engines, proxy, texts_from):
    expected = plain_texts(engines[0])
    assert len(set(expected)) == 3
    before = [total([engine], "troupe_requests_total") for engine in engines]

    def both_have_served():
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(texts_from, [proxy] * 4)) == [expected] * 4
        after = [total([engine], "troupe_requests_total") for engine in engines]
        return after[0] > before[0] and after[1] > before[1]

    eventually(both_have_served)


def essence(reply):
    names = ("Content-Type", "Content-Length", "Retry-After", "Allow", "WWW-Authenticate")
    return reply.status_code, reply.content, [reply.headers.get_list(name) for name in names]


@pytest.mark.parametrize(
    ("status", "method", "path", "options"),
    [
        (200, "GET", "/version", {}),
        (200, "HEAD", "/version", {}),
        (200, "POST", "/tokenize", {"json": {"prompt": "河 a"}}),
        (400, "POST", "/v1/completions", {"json": {"prompt": "a", "temperature": -1}}),
        (400, "POST", "/v1/completions", {"json": {"prompt": "a", "n": 0, "stream": True}}),
        (400, "POST", "/v1/completions", {"content": b"{\xff"}),
        (400, "POST", "/v1/completions", {}),
        (400, "GET", "/requests?limit=a%20b", {}),
        (200, "POST", "/v1/messages/count_tokens", {"json": {"messages": CHAT["messages"]}}),
        (400, "POST", "/v1/messages", {"json": {"messages": CHAT["messages"]}}),
        (404, "POST", "/v1/responses", {"json": {"input": "a", "previous_response_id": "b"}}),
        (404, "GET", "/v1/models/org%2Fother", {}),
        (400, "GET", "/history?seconds=0", {}),
        (401, "GET", "/v1/models", {"headers": {"Authorization": "Bearer wrong"}}),
        (404, "POST", "/v1/completions", {"json": {"prompt": "a", "model": "other"}}),
        (404, "GET", "/requests/a%20b%25%3F%2F%E6%B2%B3", {}),
        (404, "GET", "/nowhere", {}),
        (404, "GET", "/v1%252Fmodels", {}),
        (405, "DELETE", "/v1/completions", {}),
        (413, "POST", "/v1/completions", {"content": b" " * 3_000_000}),
    ],
)
def test_a_reply_keeps_its_status_body_and_headers(engines, proxy, status, method, path, options):
    direct = engines[0].http.request(method, path, **options)
    assert direct.status_code == status
    assert essence(proxy.http.request(method, path, **options)) == essence(direct)


def test_anthropics_sdk_streams_through_the_proxy(engines):
    request = {name: CHAT[name] for name in ("model", "max_tokens", "messages", "extra_body")}
    with (
        anthropic.Anthropic(base_url=PROXY, api_key=API_KEY, max_retries=0) as client,
        client.messages.stream(**request) as stream,
    ):
        assert stream.get_final_message().usage.output_tokens == 6


def test_a_lost_engine_is_an_error_event_in_anthropics_stream():
    ending = lost_events({"raw_path": b"/v1/messages", "root_path": "", "query_string": b""})
    assert ending.startswith(b'event: error\ndata: {"type": "error"')
    assert b"[DONE]" not in ending


def test_a_scrape_keeps_its_form_and_its_compression(engines, proxy):
    headers = {"Accept": "application/openmetrics-text", "Accept-Encoding": "gzip"}
    reply = proxy.http.get("/metrics", headers=headers)
    assert reply.headers["Content-Encoding"] == "gzip"
    assert reply.text.endswith("# EOF\n")


def test_the_history_the_timeline_and_the_requests_are_those_of_a_replica(engines, proxy):
    names = {engine.complete(max_tokens=2).json()["id"] for engine in engines}
    assert proxy.http.get("/history?seconds=600").json()["total"]["tokens"]["output"] > 0
    assert proxy.http.get("/requests?limit=1&choices=0").json()["data"][0]["id"] in names
    timeline = proxy.http.get("/timeline?seconds=600").text
    assert sum(name in timeline for name in names) == 1


def test_a_body_may_come_in_chunks(engines, proxy):
    reply = proxy.http.post("/tokenize", content=iter([b'{"prompt": ', b'"a b"}']))
    assert reply.json() == engines[0].http.post("/tokenize", json={"prompt": "a b"}).json()


def test_a_full_queue_says_when_to_retry(engines, proxy):
    with endless_request(engines[0]), endless_request(engines[1]):
        eventually(lambda: total(engines, "troupe_requests_in_flight") == 2)
        reply = proxy.complete(n=1024, max_tokens=1)
    assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")
    assert "--max-num-queued-reqs" in reply.json()["error"]["message"]


def test_the_request_id_and_the_trace_reach_the_engine(cluster, proxy):
    trace, parent = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
    headers = {"X-Request-Id": "mine", "traceparent": f"00-{trace}-{parent}-01"}
    reply = proxy.http.post("/v1/completions", json={"prompt": "a"}, headers=headers)
    assert reply.json()["id"] == "cmpl-mine"
    assert reply.headers.get_list("X-Request-Id") == ["mine"]
    wanted = [bytes.fromhex(trace), bytes.fromhex(parent)]
    eventually(lambda: any(all(each in post for each in wanted) for post in cluster.mock.posts))


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_disconnects_frees_its_kv_blocks(engines, proxy, stream):
    aborts = total(engines, "troupe_requests_total", outcome="abort")
    with endless_request(proxy, stream=stream) as connection:
        if stream:  # It starts long before it could end, so it is not held back.
            assert connection.read_head().status == 200
        eventually(lambda: total(engines, "troupe_kv_blocks", state="used") > 0)
    wait_until_idle(engines)
    assert total(engines, "troupe_requests_total", outcome="abort") == aborts + 1


def test_a_response_streams(proxy):
    asked = {"model": "tiny", "input": "Name a river.", "max_output_tokens": 4}
    *_, last = proxy.openai.responses.create(**asked, stream=True, extra_body={"ignore_eos": True})
    assert (last.type, last.response.usage.output_tokens) == ("response.incomplete", 4)
