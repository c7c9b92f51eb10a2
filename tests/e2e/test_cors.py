"""Pages on other origins get access only if they are listed."""

import httpx
import pytest

FRIEND = "https://app.example"
PREFLIGHT = {
    "Access-Control-Request-Method": "POST",
    "Access-Control-Request-Headers": "authorization,content-type,x-stainless-os",
}


@pytest.fixture(scope="module")
def listed(tiny_server):
    origins = f'["{FRIEND}", "http://localhost:3000"]'
    with tiny_server("--allowed-origins", origins, "--api-key", "sesame") as server:
        yield server


def preflight(server, origin):
    url = f"{server.url}/v1/completions"
    return httpx.options(url, headers=PREFLIGHT | {"Origin": origin}, timeout=60)


def assert_shut_out(server, origin):
    refusal = preflight(server, origin)
    assert refusal.status_code == 403
    assert "--allowed-origins" in refusal.json()["error"]["message"]
    for reply in [refusal, server.http.get("/v1/models", headers={"Origin": origin})]:
        assert not [name for name in reply.headers if name.startswith("access-control-")]


def test_no_origin_has_access_by_default(tiny):
    assert_shut_out(tiny, FRIEND)


@pytest.mark.parametrize("flags", ["--allowed-origins []", "--allowed_origins=[]"])
def test_an_empty_list_admits_no_origin(tiny_server, flags):
    with tiny_server(*flags.split(), "--threads", 1) as server:
        assert_shut_out(server, FRIEND)


@pytest.mark.parametrize(
    "origin", [f"{FRIEND}.test", f"{FRIEND}:444", "http://app.example", "null"]
)
def test_an_origin_must_match_whole(listed, origin):
    assert_shut_out(listed, origin)


@pytest.mark.parametrize("origin", [FRIEND, "http://localhost:3000"])
def test_a_preflight_needs_no_key(listed, origin):
    reply = preflight(listed, origin)
    assert reply.status_code == 200
    assert reply.headers["Access-Control-Allow-Origin"] == origin
    assert "POST" in reply.headers["Access-Control-Allow-Methods"]
    wanted = PREFLIGHT["Access-Control-Request-Headers"]
    assert reply.headers["Access-Control-Allow-Headers"] == wanted
    assert "Access-Control-Allow-Credentials" not in reply.headers


@pytest.mark.parametrize(
    ("body", "key", "status"),
    [
        ({"prompt": "a"}, "sesame", 200),
        ({"prompt": "a", "stream": True}, "sesame", 200),
        ({}, "sesame", 400),
        ({"prompt": "a"}, "wrong", 401),
    ],
)
def test_a_listed_origin_may_read_replies_streams_and_errors(listed, body, key, status):
    headers = {"Origin": FRIEND, "Authorization": f"Bearer {key}"}
    reply = listed.http.post("/v1/completions", json=body, headers=headers)
    assert reply.status_code == status
    assert reply.headers["Access-Control-Allow-Origin"] == FRIEND
    assert reply.headers["Vary"] == "Origin"


def test_a_star_admits_any_origin(tiny_server):
    with tiny_server("--allowed-origins", "*", "--allow-credentials") as server:
        headers = preflight(server, FRIEND).headers
    assert headers["Access-Control-Allow-Origin"] == FRIEND
    assert headers["Access-Control-Allow-Credentials"] == "true"
