"""Whichever layer refuses a request, it is counted once under its route, and the log says so."""

import json
import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple
from unittest.mock import ANY

import pytest
from harness import wait_until
from wire import Connection, head

TEXT = "/v1/completions"
CHAT = "/v1/chat/completions"
LIMIT = 2**20
LONG = "a " * 5000
VALID = {"prompt": "a", "messages": [{"role": "user", "content": "a"}], "max_tokens": 1}


class Case(NamedTuple):
    status: int
    reason: str | None  # If it is sent to a route that generates.
    body: dict | bytes = VALID
    headers: tuple[str, ...] = ()
    method: str = "POST"
    only_generation: bool = False


CASES = [
    Case(200, None),
    Case(200, None, VALID | {"stream": True}),
    Case(400, "invalid", b"{"),
    Case(400, "invalid", {}),
    Case(400, "invalid", VALID | {"top_p": 7}, only_generation=True),
    Case(400, "invalid", VALID | {"guided_regex": "(", "stream": True}, only_generation=True),
    Case(
        400,
        "too_long",
        {"prompt": LONG, "messages": [{"role": "user", "content": LONG}]},
        only_generation=True,
    ),
    Case(400, "invalid", b"zz\r\n", ("Transfer-Encoding: chunked",)),
    Case(400, "invalid", b"", ("Transfer-Encoding: gzip",)),
    Case(400, "invalid", b"", ("Content-Length: many",)),
    Case(404, "unknown_model", VALID | {"model": "another"}),
    Case(405, None, method="PUT"),
    Case(413, "invalid", b"", (f"Content-Length: {2**24 + 1}",)),
    Case(413, "invalid", b"", (f"Content-Length: {LIMIT + 1}",)),
    Case(431, "invalid", VALID, ("X-Padding: " + "x" * 2**16,)),
    Case(503, "queue_full", b"", (f"Content-Length: {LIMIT // 2}",)),
    Case(503, "queue_full", VALID | {"stop": ["a" * 1000] * 4}, only_generation=True),
]


def bytes_of(case, target, key):
    body = case.body if isinstance(case.body, bytes) else json.dumps(case.body).encode()
    is_framed = any(line.startswith(("Content-Length", "Transfer-")) for line in case.headers)
    length = [] if is_framed else [f"Content-Length: {len(body)}"]
    first_line = f"{case.method} {target} HTTP/1.1"
    return head(first_line, f"Authorization: Bearer {key}", *length, *case.headers) + body


def status_of(server, data):
    with Connection(server, data) as connection:
        return connection.read_reply().status


def counts_of(scrape, name, *labels):
    return +Counter(
        {
            tuple(sample.labels[label] for label in labels): sample.value
            for sample in scrape.samples
            if sample.name == name
        }
    )


@pytest.mark.parametrize("seed", range(4))
def test_every_request_of_a_random_mix_is_counted_once(tiny_server, seed):
    dice = random.Random(seed)
    has_key = seed % 2 == 0
    stranger = Case(401, "invalid") if has_key else Case(403, "invalid", VALID, ("Origin: null",))
    requests, errors, rejections, num_accepted = [], Counter(), Counter(), 0
    for case in dice.choices([*CASES, stranger], k=300):
        route = dice.choice([TEXT, CHAT] if case.only_generation else [TEXT, CHAT, "/tokenize"])
        target = dice.choice(["{}", "{}/", "http://localhost{}?a=b"]).format(route)
        if case.status == 200 and dice.random() < 0.3:
            case, route, target = Case(404, None), "none", "/nowhere"
        requests.append((bytes_of(case, target, "wrong" if case is stranger else "key"), case))
        if case.status >= 400:
            errors[case.method, f"{case.status // 100}xx", route] += 1
        if route in {TEXT, CHAT} and case.reason:
            rejections[(case.reason,)] += 1
        num_accepted += route in {TEXT, CHAT} and case.status == 200

    flags = ["--max-buffered-bytes", LIMIT, "--threads", 1, *(["--api-key", "key"] * has_key)]
    hog = Case(100, None, b"", (f"Content-Length: {LIMIT}", "Expect: 100-continue"))
    with (
        tiny_server(*flags) as server,
        Connection(server, bytes_of(hog, TEXT, "key")) as holder,
        ThreadPoolExecutor(4) as pool,
    ):
        assert holder.read_head().status == 100
        statuses = list(pool.map(lambda request: status_of(server, request[0]), requests))
        scrape = server.wait_until_idle()
    assert statuses == [case.status for _, case in requests]
    replies = counts_of(scrape, "http_requests_total", "method", "status", "handler")
    assert {key: count for key, count in replies.items() if key[1] != "2xx"} == errors
    assert counts_of(scrape, "troupe_requests_rejected_total", "reason") == rejections
    assert scrape("troupe_requests_total") == num_accepted


def test_refusals_while_the_model_loads_are_counted_once_it_has(tiny_server, tmp_path):
    settings = tmp_path / "generation_config.json"
    os.mkfifo(settings)  # Loading waits until it is written.
    stats = tmp_path / "stats.jsonl"
    flags = ["--generation-config", tmp_path, "--stat-logger", f"jsonl:{stats}"]
    with closing(tiny_server(*flags)) as server:
        for data in [bytes_of(CASES[0], TEXT, "")] * 3 + [head("GET /health HTTP/1.1")]:
            assert status_of(server, data) == 503
        settings.write_text("{}")
        with server:
            scrape = server.metrics()
            assert server.log.count("refused with 503") == 3
            wait_until(lambda: len(rejections_in(stats)) == 3)
            for reason, name, route, status, *_ in rejections_in(stats):
                assert (reason, route, status) == ("unavailable", TEXT, 503)
                assert f'request "{name}" refused' in server.log
    assert counts_of(scrape, "troupe_requests_rejected_total", "reason") == {("unavailable",): 3}
    assert scrape("http_requests_total", status="5xx", handler=TEXT) == 3
    assert scrape("http_requests_total", status="5xx", handler="/health") == 1


@pytest.fixture
def logged(tiny_server):
    with tiny_server("--log-format", "json", "--api-key", "sesame") as server:
        yield server


def refusals_in(server):
    whole_lines = server.log.rpartition("\n")[0].split("\n")
    return [line for line in map(json.loads, whole_lines) if "status" in line]


def test_a_refusal_is_logged_with_its_id_route_status_and_field(logged):
    name = 'a "quoted"\nname'
    logged.http.post(TEXT, json={"prompt": "a", "top_p": 7, "request_id": name})
    logged.http.post(CHAT, json={}, headers={"Authorization": "Bearer no", "X-Request-Id": "mine"})
    made_id = logged.http.get("/nowhere").headers["X-Request-Id"]
    wait_until(lambda: len(refusals_in(logged)) == 3)
    common = {"time": ANY, "level": "info", "message": ANY}
    assert refusals_in(logged) == [
        common | {"id": name, "method": "POST", "route": TEXT, "status": 400, "field": "top_p"},
        common | {"id": "mine", "method": "POST", "route": CHAT, "status": 401, "error": ANY},
        common
        | {"id": made_id, "method": "GET", "route": "none", "status": 404}
        | {"error": 'there is no route "/nowhere"'},
    ]


def rejections_in(path):
    lines = map(json.loads, path.read_text().split("\n")[:-1])
    fields = ["reason", "id", "route", "status", "field", "tenant"]
    return [[line[name] for name in fields] for line in lines if line["type"] == "rejection"]


def test_the_record_of_a_rejection_says_what_the_client_was_told(tiny_server, tmp_path):
    stats = tmp_path / "stats.jsonl"
    with tiny_server("--api-key", "sesame", "--stat-logger", f"jsonl:{stats}") as server:
        post = server.http.post
        post(TEXT, json=VALID | {"top_p": 7, "request_id": "a\nb"})
        too_long = post(TEXT, json={"prompt": LONG})
        post(CHAT, json=VALID, headers={"Authorization": "Bearer no", "X-Request-Id": "x" * 999})
        unknown = post(CHAT + "/", json=VALID | {"model": "confidential"})
        wait_until(lambda: len(rejections_in(stats)) == 4)
    assert rejections_in(stats) == [
        ["invalid", "a\nb", TEXT, 400, "top_p", "key-1"],
        ["too_long", too_long.headers["X-Request-Id"], TEXT, 400, "prompt", "key-1"],
        ["invalid", "x" * 256, CHAT, 401, None, None],
        ["unknown_model", unknown.headers["X-Request-Id"], CHAT, 404, "model", "key-1"],
    ]
    assert "confidential" not in stats.read_text()


def test_a_line_of_text_holds_no_prompt_no_key_and_no_line_break(tiny_server):
    with tiny_server("--api-key", "sesame") as server:
        server.http.post(CHAT, json={"messages": "confidential"})
        server.http.get("/v1/models?key=confidential", headers={"Authorization": "confidential"})
        server.http.post(TEXT, json={"prompt": "a", "top_p": 7, "request_id": "a\nb"})
        server.wait_for_log(
            f'request "a\\nb" refused with 400: POST, route {TEXT}, field "top_p"\n'
        )
        assert server.log.count(" refused with ") == 3
        assert "confidential" not in server.log


def test_a_flood_takes_few_lines_that_add_up_and_hides_no_other_refusal(logged):
    start = time.monotonic()
    for _ in range(200):
        logged.http.get("/nowhere")
    logged.http.post(TEXT, json={})
    time.sleep(1)
    logged.http.get("/nowhere", headers={"X-Request-Id": "last"})
    logged.wait_for_log('"id":"last"')
    flood = [line for line in refusals_in(logged) if line["status"] == 404]
    assert len(flood) <= 20 + time.monotonic() - start
    assert sum(1 + line.get("num_skipped", 0) for line in flood) == 201
    assert len(refusals_in(logged)) == len(flood) + 1


def test_an_allowed_page_may_read_a_refusal_of_its_body(tiny_server):
    case = Case(413, None, b"", ("Origin: https://app.example", f"Content-Length: {2**24 + 1}"))
    with (
        tiny_server("--allowed-origins", "*") as server,
        Connection(server, bytes_of(case, TEXT, "")) as connection,
    ):
        reply = connection.read_reply()
    assert reply.status == 413
    assert reply.headers["Access-Control-Allow-Origin"] == "https://app.example"
