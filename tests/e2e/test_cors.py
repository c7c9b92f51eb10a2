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


def post_as_page(server, origin, **headers):
    """What a browser sends with no preflight."""
    headers |= {"Origin": origin, "Content-Type": "text/plain"}
    return server.http.post("/v1/completions", content='{"prompt": "a"}', headers=headers)


@pytest.mark.parametrize(
    "origin",
    [
        "https://pages.example",
        "HTTP://pages.example:8000",
        "null",
        "http://localhost.pages.example",
        "http://notlocalhost",
        "http://127.0.0.1.pages.example",
        "http://192.168.1.5:3000",
        "http://[2001:db8::1]:8000",
    ],
)
def test_without_a_key_a_foreign_page_runs_nothing(tiny, origin):
    before = tiny.wait_until_idle()("troupe_requests_total")
    own_name = origin.rpartition("/")[2]  # A page that has pointed its name at this machine.
    for headers in [{}, {"Host": own_name, "X-Forwarded-Host": own_name}]:
        reply = post_as_page(tiny, origin, **headers)
        assert reply.status_code == 403
        assert "--allowed-origins" in reply.json()["error"]["message"]
    assert tiny.http.post("/reset_prefix_cache", headers={"Origin": origin}).status_code == 403
    assert tiny.wait_until_idle()("troupe_requests_total") == before


@pytest.mark.parametrize(
    "origin",
    [
        "http://localhost:3000",
        "https://127.0.0.1",
        "http://127.8.9.10:80",
        "http://[::1]:8000",
        "http://0.0.0.0:8000",
        "http://tauri.localhost",
        "vscode-webview://1a2b",
        "app://obsidian.md",
        "chrome-extension://abc",
        "file://",
    ],
)
def test_local_pages_and_editors_need_no_key(tiny, origin):
    assert post_as_page(tiny, origin).status_code == 200


def test_a_proxy_may_pass_on_any_host(tiny):
    headers = {"Host": "llm.example", "Referer": "https://llm.example/dashboard"}
    assert tiny.http.get("/metrics.json", headers=headers).status_code == 200
    assert tiny.http.post("/tokenize", json={"prompt": "a"}, headers=headers).status_code == 200


def test_a_page_gets_in_by_being_listed_or_by_having_the_key(tiny_server, listed):
    assert post_as_page(listed, "https://pages.example").status_code == 200
    with tiny_server("--allowed-origins", FRIEND) as server:
        assert post_as_page(server, FRIEND).status_code == 200
        assert post_as_page(server, "https://pages.example").status_code == 403
