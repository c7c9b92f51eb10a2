"""What the API key guards, and what a client without it can cost."""

import itertools
from contextlib import ExitStack

import httpx
import pytest
from wire import Connection, head

GUARDED = [
    "POST /v1/completions",
    "POST /v1/chat/completions",
    "POST /tokenize",
    "POST /detokenize",
    "POST /reset_prefix_cache",
    "GET /tokenizer_info",
    "GET /load",
    "GET /v1/models",
    "GET /metrics.json",
    "GET /requests",
    "GET /requests/cmpl-mine",
]
BODY = {"prompt": "a", "messages": [{"role": "user", "content": "a"}], "tokens": [10]}


@pytest.fixture(scope="module")
def stranger(tiny_server):
    """A client with no key, of a server that takes two."""
    with (
        tiny_server("--api-key", "first", "second", "--max-model-len", 64) as server,
        httpx.Client(base_url=server.url, timeout=60) as client,
    ):
        server.complete(prompt="a", max_tokens=1, request_id="mine")
        yield client


@pytest.mark.parametrize("route", GUARDED)
def test_a_guarded_route_takes_only_a_whole_key(stranger, route):
    def status(authorization):
        headers = {"Authorization": authorization} if authorization else {}
        return stranger.request(*route.split(), json=BODY, headers=headers).status_code

    near_misses = ["first", "Bearer", "Bearer firs", "Bearer firstly", "Basic first"]
    for wrong in [None, "Bearer other", *near_misses]:
        assert status(wrong) == 401, wrong
    for right in ["Bearer first", "bearer first"]:
        assert status(right) == 200, right
    walls = {"POST /reset_prefix_cache": 403, "GET /requests/cmpl-mine": 404}
    assert status("Bearer second") == walls.get(route, 200)


@pytest.mark.parametrize("path", ["/v1/models/", "/%761/models", "/v1%2Fmodels", "/requests/"])
def test_no_spelling_of_a_route_goes_round_the_key(stranger, path):
    assert stranger.get(path).status_code == 401


@pytest.mark.parametrize(
    "path", ["/health", "/ping", "/live", "/version", "/metrics", "/dashboard"]
)
def test_probes_the_scrape_and_the_dashboards_page_need_no_key(stranger, path):
    assert stranger.get(path).status_code == 200


def test_a_body_that_would_not_be_used_is_neither_asked_for_nor_given_room(tiny_server):
    key = "Authorization: Bearer sesame"
    framings = [f"Content-Length: {2**20}", "Transfer-Encoding: chunked"]
    cases = [
        ("POST /v1/completions", "Authorization: Bearer wrong", 401),
        ("POST /v1/nothing", key, 404),
        ("POST /health", key, 405),
        ("GET /health", "Accept: */*", 200),
    ]
    flags = ["--api-key", "sesame", "--max-buffered-bytes", "1M"]
    with tiny_server(*flags) as server, ExitStack() as stack:
        for (line, header, status), framing in itertools.product(cases, framings):
            data = head(f"{line} HTTP/1.1", header, framing, "Expect: 100-continue")
            reply = stack.enter_context(Connection(server, data)).read_reply()
            assert (reply.status, reply.headers["Connection"]) == (status, "close")
        body = b'{"prompt": "a"}'.ljust(1_000_000)
        assert server.http.post("/v1/completions", content=body).status_code == 200


def test_a_stranger_that_sends_a_long_body_still_gets_its_401(stranger):
    assert stranger.post("/v1/completions", content=b" " * 2**24).status_code == 401


def test_the_key_may_come_from_the_environment(tiny_server):
    server = tiny_server(env={"VLLM_API_KEY": "sesame"})
    server.api_key = "sesame"
    with server:
        assert server.http.get("/v1/models").status_code == 200
        assert httpx.get(f"{server.url}/v1/models", timeout=60).status_code == 401
        assert "sesame" not in server.log
