"""--tenants: names, roles and cache groups from a file, which SIGHUP reads again."""

import signal
import subprocess

import pytest
from harness import TROUPE, wait_until

TEXT = "/v1/completions"
REQUEST = {"prompt": list(range(100, 150)), "max_tokens": 1}  # Three whole blocks, and two tokens.
FILE = """\
# Who may call.
ops:
  key: secret-ops
  admin: true
search:
  keys: [secret-old, "secret-new"]
  weight: 2.5
  cache_group: shop
checkout:
  key: secret-checkout
  cache_group: shop
shop:
  key: secret-shop
"""


def post(server, key, path=TEXT):
    return server.http.post(path, json=REQUEST, headers={"Authorization": f"Bearer {key}"})


def tenant_of(server, key):
    reply = post(server, key)
    if reply.status_code == 401:
        return None
    return server.get(f"/requests/{reply.json()['id']}")["tenant"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tenants.yaml"


@pytest.fixture
def served(tiny_server, path):
    path.write_bytes(b"\xef\xbb\xbf" + FILE.rstrip().replace("\n", "\r\n").encode())
    with tiny_server("--api-key", "secret-first", "--tenants", path) as server:
        yield server


def test_the_file_adds_names_roles_and_cache_groups_to_the_keys_of_the_flag(served):
    def cached(name):
        return post(served, f"secret-{name}").json()["usage"]["prompt_tokens_details"]

    found = [cached(name)["cached_tokens"] for name in ["old", "checkout", "shop", "ops"]]
    assert found == [0, 48, 0, 0]
    keys = ["first", "ops", "old", "new", "other"]
    names = [tenant_of(served, f"secret-{key}") for key in keys]
    assert names == ["key-1", "ops", "search", "search", None]
    statuses = [post(served, f"secret-{key}", "/reset_prefix_cache").status_code for key in keys]
    assert statuses == [200, 200, 403, 403, 401]
    listed = served.http.get("/requests", headers={"Authorization": "Bearer secret-checkout"})
    assert [record["tenant"] for record in listed.json()["data"]] == ["checkout"]


def test_a_key_may_come_in_x_api_key(served):
    def status(key, authorization):
        headers = {"x-api-key": key, "Authorization": authorization}
        return served.http.get("/v1/models", headers=headers).status_code

    assert status("secret-shop", "") == status("secret-shop", "Bearer wrong") == 200
    assert status("wrong", "") == status("", "") == 401


def test_sighup_reads_it_again_and_a_bad_file_changes_nothing(served, path):
    def reload(text, words):
        before = served.log.count(words)
        path.unlink() if text is None else path.write_text(text)
        served.process.send_signal(signal.SIGHUP)
        wait_until(lambda: served.log.count(words) > before)

    def names():
        return [tenant_of(served, f"secret-{key}") for key in ["first", "old", "new", "ads"]]

    reload("search: {key: secret-new}\nads: {key: secret-ads}", "read the tenants again")
    assert names() == ["key-1", None, "search", "ads"]
    for bad in ["", "ads: {key: secret-old}\nsecret-old: [", None]:
        reload(bad, "the tenants stay as they were")
        assert names() == ["key-1", None, "search", "ads"]
    assert "secret-" not in served.log


def test_the_file_alone_closes_the_server_and_makes_no_admin(tiny_server, path):
    path.write_text("guest: {key: none}")
    with tiny_server("--tenants", path) as server:
        assert post(server, "wrong").status_code == 401
        assert post(server, "none").status_code == 200
        assert post(server, "none", "/reset_prefix_cache").status_code == 403


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("# secret-a", "has no tenants"),
        ("{}", "has no tenants"),
        ("- secret-a", "line 1: expected a tenant's name"),
        ("secret-a: ann", "line 1: a tenant's settings go on indented lines"),
        ("a:\n  secret-a: 1", "line 2: a tenant's settings are key, keys, weight"),
        ("a:\n  key: *secret-a", "line 2: this is not valid YAML"),
        ("a:\n  key:\n  weight: 1", "line 2: a key must be a word"),
        ("a:\n  key: secret-a b", "line 2: a key must be a word"),
        ("a:\n  keys: []", "line 1: this tenant has no key"),
        ("a: {key: secret-a}\nb: {key: secret-a}", "line 2: this key is also on line 1"),
        ("a: {key: secret-first}", "line 1: this key is also in --api-key"),
        ("a: {key: secret-a}\na: {key: secret-b}", "line 2: this name is taken"),
        ("key-1: {key: secret-a}", "line 1: this name is taken"),
        ("default: {key: secret-a}", "line 1: this name is taken"),
        ("secret-a: {key: secret-a}", "line 1: this name is also a key"),
        ("secret-a b: {key: secret-a}", "line 1: a tenant's name must be 1 to 64 letters"),
        ("a: {key: secret-a, weight: 0}", "weight must be a number from 0.001 to 1000"),
        ("a: {key: secret-a, weight: .nan}", "weight must be a number"),
        ("a: {key: secret-a, admin: secret-b}", "admin must be true or false"),
        ("a: {key: secret-a, key: secret-b}", "has that setting already"),
        ("a: {key: secret-a}\n---\nb: {key: secret-b}", "line 3: a second document"),
    ],
)
def test_a_bad_file_stops_the_start_with_its_line_and_none_of_its_text(path, text, words):
    path.write_text(text)
    command = [TROUPE, "serve", path.parent, "--api-key", "secret-first", "--tenants", path]
    run = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert run.returncode == 2
    assert words in run.stderr
    assert "secret-" not in run.stderr + run.stdout
