"""Loading and unloading adapters while serving."""

import hashlib
import http.server
import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from adapters import (
    ADAPTERS,
    LOAD,
    UNLOAD,
    copy_model,
    expected_of,
    lora_flags,
    prompt_logprobs,
    random_tensors,
    write_adapter,
)
from harness import FIXTURES, Server, hub_environment

TOKENS = expected_of("llama")["tokens"]
CONFIG = json.loads((FIXTURES / "models" / "llama" / "config.json").read_text())
QUERY = "base_model.model.model.layers.0.self_attn.q_proj"
UPDATING = ["--enable-lora", "--allow-runtime-lora-updating"]


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return copy_model(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """Has the adapter `hub.serves` as owner/tuned, and answers only while `may_answer` is set."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            hub.is_asked.set()
            hub.may_answer.wait()
            if hub.serves is None or not self.path.startswith("/owner/tuned/resolve/"):
                return self.send_error(403)
            path = ADAPTERS / hub.serves / self.path.rsplit("/", 1)[1]
            content = path.read_bytes() if path.exists() else b""
            self.send_response(200 if content else 404)
            self.send_header("X-Repo-Commit", hashlib.sha1(hub.serves.encode()).hexdigest())
            if not content:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return self.wfile.write(content if self.command == "GET" else b"")

        do_HEAD = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as hub:
        hub.is_asked, hub.may_answer, hub.serves = threading.Event(), threading.Event(), None
        hub.may_answer.set()
        hub.env = hub_environment(hub.server_port, tmp_path_factory.mktemp("cache"))
        threading.Thread(target=hub.serve_forever, args=[0.02]).start()
        yield hub
        hub.may_answer.set()
        hub.shutdown()


@pytest.fixture(scope="module")
def server(llama, hub):
    flags = ["--dtype", "float32", "--threads", 1, "--served-model-name", "base", "alias"]
    flags += ["--api-key", "admin", "user", "--allow-runtime-lora-updating"]
    with Server(llama, *flags, *lora_flags(kept=ADAPTERS / "llama"), env=hub.env) as server:
        yield server


def load(server, name, path, **fields):
    return server.http.post(LOAD, json={"lora_name": name, "lora_path": str(path), **fields})


def unload(server, name):
    return server.http.post(UNLOAD, json={"lora_name": name})


def names(server):
    return [entry["id"] for entry in server.get("/v1/models")["data"]]


def assert_serves(server, name, adapter):
    logprobs = prompt_logprobs(server, name, TOKENS)
    assert logprobs == pytest.approx(expected_of(adapter)["logprobs"], abs=1e-4)


def test_an_adapter_is_served_from_its_load_to_its_unload(server):
    reply = load(server, "new", ADAPTERS / "llama_sparse")
    assert (reply.status_code, reply.text) == (
        200,
        "Success: LoRA adapter 'new' added successfully.",
    )
    assert_serves(server, "new", "llama_sparse")
    assert "new" in names(server)
    assert "load_inplace" in load(server, "new", ADAPTERS / "llama").json()["error"]["message"]
    assert unload(server, "new").text == "Success: LoRA adapter 'new' removed successfully."
    assert "new" not in names(server)
    assert unload(server, "new").status_code == 404
    gone = server.http.post("/v1/completions", json={"model": "new", "prompt": [1]})
    assert gone.status_code == 404


def test_a_reload_reads_the_path_again_and_shares_no_prefix(server, tmp_path):
    def reload_and_ask(adapter):
        shutil.copytree(ADAPTERS / adapter, tmp_path, dirs_exist_ok=True)
        assert load(server, "policy", tmp_path, load_inplace=True).status_code == 200
        (tmp_path / "adapter_model.safetensors").write_bytes(b"")
        replies = [server.complete(model="policy", prompt=TOKENS, max_tokens=1) for _ in range(2)]
        assert [r["usage"]["prompt_tokens_details"]["cached_tokens"] for r in replies] == [0, 32]
        assert_serves(server, "policy", adapter)
        return replies[0]["system_fingerprint"]

    first, second, third = map(reload_and_ask, ["llama", "llama_patterns", "llama"])
    assert first == third != second


def test_requests_in_flight_keep_their_load(tiny_server, tiny_model, tmp_path):
    config = json.loads((tiny_model / "config.json").read_text())
    old, new = (write_adapter(tmp_path / str(n), random_tensors(config, 4, n), 4) for n in [1, 2])
    body = {"model": "a", "prompt": [5], "max_tokens": 1500, "ignore_eos": True, "seed": 1}

    def logprobs(events):
        return [x for event in events for x in event["choices"][0]["logprobs"]["token_logprobs"]]

    with tiny_server("--threads", 1, *UPDATING, *lora_flags(a=old)[1:]) as server:
        undisturbed = logprobs(server.stream("/v1/completions", logprobs=0, **body))
        events = server.stream("/v1/completions", logprobs=0, **body)
        first = next(events)
        assert load(server, "a", new, load_inplace=True).status_code == 200
        reloaded = server.complete(logprobs=0, **body | {"max_tokens": 5})
        assert unload(server, "a").status_code == 200
        assert logprobs([first, *events]) == undisturbed
    assert logprobs([reloaded]) != undisturbed[:5]


def with_fields(**fields):
    return lambda folder: write_adapter(folder, random_tensors(CONFIG, 2), 2, **fields)


def with_tensors(changes):
    tensors = {k: v for k, v in (random_tensors(CONFIG, 2) | changes).items() if v is not None}
    return lambda folder: write_adapter(folder, tensors, 2)


def with_file(name, change):
    return lambda folder: change(with_fields()(folder) / name)


def make_pipe(path):
    path.unlink()
    os.mkfifo(path)


ONE = ([1, 1], [0.5])
WIDTH = CONFIG["hidden_size"]
WEIGHTS = "adapter_model.safetensors"
BAD_ADAPTERS = {
    "DoRA is not supported": with_fields(use_dora=True),
    "training biases": with_fields(bias="all"),
    "lora_bias": with_fields(lora_bias=True),
    "modules_to_save": with_fields(modules_to_save=["lm_head"]),
    "aLoRA": with_fields(alora_invocation_tokens=[1]),
    "layer_replication": with_fields(layer_replication=[[0, 2]]),
    "target_parameters": with_fields(target_parameters=["experts.down_proj"]),
    "use_the_next_variant": with_fields(use_the_next_variant=True),
    "changes the base model's weights": with_fields(init_lora_weights="pissa_niter_4"),
    "peft_type": with_fields(peft_type="IA3"),
    "r is 0": with_fields(r=0),
    "lora_alpha is null": with_fields(lora_alpha=None),
    "is not a regular expression": with_fields(rank_pattern={"q_proj(": 2}),
    "cannot be matched": with_fields(alpha_pattern={"(.*)*(.*)*[!?]": 2}),
    f"imply [3, {WIDTH}]": with_fields(rank_pattern={"k_proj": 3}),
    "has shape [1, 1]": with_tensors({f"{QUERY}.lora_B.weight": ONE}),
    "lacks lora_B": with_tensors({f"{QUERY}.lora_B.weight": None}),
    "NaN": with_tensors({f"{QUERY}.lora_A.weight": ([2, WIDTH], [float("nan")] * 2 * WIDTH)}),
    "lora_embedding_A": with_tensors({"model.embed_tokens.lora_embedding_A": ONE}),
    '"lm_head" is not one': with_tensors({"lm_head.lora_A.weight": ONE}),
    "layers.99": with_tensors({"model.layers.99.mlp.up_proj.lora_A.weight": ONE}),
    "has no tensor": lambda folder: write_adapter(folder, {}, 2),
    "truncated": with_file(WEIGHTS, lambda path: path.write_bytes(path.read_bytes()[:-1])),
    "Pickled": with_file(WEIGHTS, lambda path: path.rename(path.with_suffix(".bin"))),
    "no file adapter_config.json": with_file("adapter_config.json", make_pipe),
    "adapter_config.json is not": with_file("adapter_config.json", lambda p: p.write_text("{")),
    "No such file": shutil.rmtree,
}


@pytest.mark.parametrize("message", BAD_ADAPTERS)
def test_a_bad_adapter_is_refused_and_the_one_that_it_would_replace_stays(
    server, tmp_path, message
):
    BAD_ADAPTERS[message](tmp_path)
    reply = load(server, "kept", tmp_path, load_inplace=True)
    assert reply.status_code == 400
    assert message in reply.json()["error"]["message"]
    assert_serves(server, "kept", "llama")


@pytest.mark.parametrize("name", ["", "base", "alias", "a,b", "a\nb", "x" * 2000, None, 7])
def test_a_bad_name_is_refused(server, name):
    before = names(server)
    reply = load(server, name, ADAPTERS / "llama")
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, "lora_name")
    assert names(server) == before


def test_the_hub_gives_its_newest_commit_and_holds_up_nothing(server, hub):
    hub.serves = "llama_sparse"
    hub.is_asked.clear()
    hub.may_answer.clear()
    with ThreadPoolExecutor() as pool:
        loading = pool.submit(load, server, "remote", "owner/tuned")
        assert hub.is_asked.wait(60)
        assert_serves(server, "kept", "llama")
        assert load(server, "local", ADAPTERS / "llama").status_code == 200
        hub.may_answer.set()
        assert loading.result().status_code == 200, loading.result().text
    assert_serves(server, "remote", "llama_sparse")
    for hub.serves in ["llama_patterns", None]:  # Then the cache stands in.
        assert load(server, "remote", "owner/tuned", load_inplace=True).status_code == 200
        assert_serves(server, "remote", "llama_patterns")
    assert "is not a folder" in load(server, "other", "owner/absent").text


@contextmanager
def slow_load(server, hub, name):
    """It has begun inside, and ends after."""
    hub.serves = "llama_sparse"
    hub.is_asked.clear()
    hub.may_answer.clear()
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(load, server, name, "owner/tuned", load_inplace=True)
        assert hub.is_asked.wait(60)
        yield
        hub.may_answer.set()
        assert slow.result().status_code == 200


def test_a_slow_load_does_not_replace_one_that_was_asked_for_later(server, hub):
    with slow_load(server, hub, "raced"):
        later = load(server, "raced", ADAPTERS / "llama_patterns", load_inplace=True)
    assert later.status_code == 200
    assert_serves(server, "raced", "llama_patterns")


@pytest.mark.parametrize("is_loaded", [True, False])
def test_a_slow_load_does_not_undo_a_later_unload(server, hub, is_loaded):
    if is_loaded:
        assert load(server, "dropped", ADAPTERS / "llama_patterns").status_code == 200
    with slow_load(server, hub, "dropped"):
        later = server.http.post(UNLOAD, json={"lora_name": "dropped"})
    assert later.status_code == 200
    assert server.http.get("/v1/models/dropped").status_code == 404


@pytest.mark.parametrize("route", [LOAD, UNLOAD])
def test_the_routes_need_an_admin_and_a_flag(server, tiny, route):
    body = {"lora_name": "kept", "lora_path": str(ADAPTERS / "llama")}
    as_user = server.http.post(route, json=body, headers={"Authorization": "Bearer user"})
    assert as_user.status_code == 403
    off = tiny.http.post(route, json=body)
    assert off.status_code == 404
    assert "--allow-runtime-lora-updating" in off.text


@pytest.mark.parametrize(("value", "status"), [("True", 200), ("0", 404)])
def test_vllms_variable_turns_the_routes_on(llama, value, status):
    with Server(llama, "--enable-lora", env={"VLLM_ALLOW_RUNTIME_LORA_UPDATING": value}) as server:
        assert load(server, "a", ADAPTERS / "llama").status_code == status
