"""The holders of two API keys share no cached prefix and no record."""

import hashlib

import pytest
from harness import wait_until

TEXT = "/v1/completions"
ADMIN, ALICE, BOB = KEYS = ["secret-of-admin", "secret-of-alice", "secret-of-bob"]
# Three whole blocks of 16 tokens, and two more.
REQUEST = {"prompt": list(range(100, 150)), "max_tokens": 1}


def call(server, key, path, body=None):
    method = "GET" if body is None else "POST"
    return server.http.request(method, path, json=body, headers={"Authorization": f"Bearer {key}"})


def cached_tokens(server, key, **fields):
    usage = call(server, key, TEXT, REQUEST | fields).json()["usage"]
    return usage["prompt_tokens_details"]["cached_tokens"]


@pytest.fixture
def shared(tiny_server):
    with tiny_server("--api-key", *KEYS, ALICE) as server:
        yield server


def test_each_key_finds_only_its_own_prefixes_whatever_salt_it_sends(shared):
    assert [cached_tokens(shared, key) for key in KEYS * 2] == [0, 0, 0, 48, 48, 48]
    for salt in ["key-2", "5:key-2", "same"]:
        assert [cached_tokens(shared, key, cache_salt=salt) for key in KEYS] == [0, 0, 0]


def test_only_the_first_key_resets_the_cache(shared):
    cached_tokens(shared, BOB)
    refusal = call(shared, ALICE, "/reset_prefix_cache", {})
    assert (refusal.status_code, refusal.json()["error"]["type"]) == (403, "PermissionDeniedError")
    assert cached_tokens(shared, BOB) == 48
    assert call(shared, ADMIN, "/reset_prefix_cache", {}).json() == {"success": True}
    assert cached_tokens(shared, BOB) == 0


def test_a_key_sees_its_own_records_and_the_first_key_sees_all(shared):
    for key, name in [(ALICE, "a"), (ALICE, "same"), (BOB, "same"), (BOB, "b")]:
        call(shared, key, TEXT, REQUEST | {"request_id": name})

    def listed(key, query=""):
        records = call(shared, key, f"/requests{query}").json()["data"]
        return [(record["tenant"], record["id"]) for record in records]

    assert listed(ALICE) == [("key-2", "cmpl-same"), ("key-2", "cmpl-a")]
    assert listed(ALICE, "?limit=1") == [("key-2", "cmpl-same")]
    assert listed(BOB) == [("key-3", "cmpl-b"), ("key-3", "cmpl-same")]
    assert listed(ADMIN) == listed(BOB) + listed(ALICE)
    assert call(shared, ALICE, "/requests/cmpl-same").json()["tenant"] == "key-2"
    assert call(shared, ADMIN, "/requests/cmpl-b").json()["tenant"] == "key-3"
    hidden, absent = (call(shared, ALICE, f"/requests/cmpl-{name}") for name in "bc")
    assert (hidden.status_code, hidden.text) == (404, absent.text.replace("cmpl-c", "cmpl-b"))


def test_no_key_or_hash_of_one_is_written_out(tiny_server, tmp_path):
    stats = tmp_path / "stats.jsonl"
    flags = ["--api-key", *KEYS, "--stat-logger", f"jsonl:{stats}", "--log-format", "json"]
    with tiny_server(*flags) as server:
        call(server, BOB, TEXT, REQUEST)
        call(server, BOB, "/reset_prefix_cache", {})
        call(server, BOB, TEXT, {})
        kinds = ['"type":"request"', '"type":"rejection"']
        wait_until(lambda: all(kind in stats.read_text() for kind in kinds))
        assert '"tenant":"key-3"' in stats.read_text()
        pages = [server.http.get(path).text for path in ["/requests", "/metrics", "/metrics.json"]]
        written = "".join([*pages, stats.read_text(), server.log])
    assert "secret-of" not in written
    assert hashlib.sha256(BOB.encode()).hexdigest()[:8] not in written


def test_without_prompt_tokens_details_only_the_admins_records_show_what_was_cached(tiny_server):
    with tiny_server("--api-key", *KEYS, "--no-enable-prompt-tokens-details") as server:
        for _ in range(2):
            reply = call(server, BOB, TEXT, REQUEST).json()
        assert reply["usage"]["prompt_tokens_details"] is None
        assert reply["metrics"]["cached_tokens"] is None
        for key, expected in [(BOB, None), (ADMIN, 48)]:
            listed = call(server, key, "/requests").json()["data"][0]
            assert listed == call(server, key, f"/requests/{reply['id']}").json()
            assert listed["metrics"]["cached_tokens"] == expected
        *_, last = server.stream(TEXT, **REQUEST, stream_options={"include_usage": True})
        assert "prompt_tokens_details" not in last["usage"]
        assert last["metrics"]["cached_tokens"] is None
