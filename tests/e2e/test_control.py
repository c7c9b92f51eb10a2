"""Pausing, sleeping, aborting, and reloading weights."""

import json
import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from adapters import lora_flags, random_tensors, write_adapter
from harness import Server, edit_json, wait_until, write_tiny_model
from scaled_weights import write_scaled_llama

ON = "--enable-control-routes"
PROMPT = list(range(3, 43))
GREEDY = {"temperature": 0, "ignore_eos": True, "return_token_ids": True, "logprobs": 0}
ENDLESS = {"prompt": [5, 6], "n": 8, "max_tokens": 4000, "ignore_eos": True}
CHANGING = ["pause", "resume", "sleep", "wake_up", "abort_requests", "reload_weights"]
CHANGING += ["collective_rpc", "update_weight_version"]


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return write_scaled_llama(tmp_path_factory.mktemp("old"))


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return write_scaled_llama(tmp_path_factory.mktemp("new"), v_proj=-3, up_proj=2)


@pytest.fixture(scope="module")
def served(old):
    with Server(old, ON) as server:
        yield server


@pytest.fixture(scope="module")
def busy(tiny_server):
    """An endless request keeps it busy for far longer than any test."""
    with tiny_server(ON, "--max-num-seqs", 1, "--threads", 1) as server:
        yield server


@pytest.fixture
def pool():
    with ThreadPoolExecutor() as executor:
        yield executor


def drawn(reply):
    choice = reply["choices"][0]
    return choice["token_ids"], choice["logprobs"]["token_logprobs"]


def greedy(server, prompt=PROMPT, max_tokens=8, **fields):
    return server.complete(prompt=prompt, max_tokens=max_tokens, **GREEDY, **fields)


def wait_for(server, metric, least=1):
    wait_until(lambda: server.metrics()(metric) >= least)


def start_endless(server, pool, **fields):
    num_before = server.metrics()("vllm:generation_tokens_total")
    reply = pool.submit(server.complete, **ENDLESS | fields)
    wait_for(server, "vllm:generation_tokens_total", num_before + 1)
    return reply


def reload(server, folder, **fields):
    reply = server.http.post("/reload_weights", json={"path": str(folder), **fields})
    assert reply.status_code == 200, reply.text
    return reply.json()


def refusal(server, route, status=400, **body):
    reply = server.http.post(route, json=body)
    assert reply.status_code == status, reply.text
    return reply.json()["error"]["message"]


def test_routes_that_change_the_engine_are_off_by_default(tiny):
    for name in CHANGING:
        assert ON in refusal(tiny, f"/{name}", 404)
    assert tiny.get("/is_paused") == {"is_paused": False}
    assert tiny.get("/is_sleeping") == {"is_sleeping": False}


def test_vllms_variable_turns_them_on_for_an_admin_alone(tiny_server):
    with tiny_server("--api-key", "boss", "guest", env={"VLLM_SERVER_DEV_MODE": "1"}) as server:
        for name in CHANGING:
            reply = server.http.post(f"/{name}", json={}, headers={"Authorization": "Bearer guest"})
            assert reply.status_code == 403
        assert server.post("/pause") == {"status": "paused"}


def test_a_pause_aborts_with_the_tokens_so_far_and_refuses_until_resumed(busy, pool):
    reply = start_endless(busy, pool, return_token_ids=True)
    assert busy.post("/pause") == {"status": "paused"}
    assert busy.metrics()("troupe_requests_in_flight") == 0
    choices = reply.result()["choices"]
    assert (len(choices), choices[-1]["finish_reason"]) == (8, "abort")
    num_tokens = sum(len(choice["token_ids"]) for choice in choices)
    assert num_tokens == reply.result()["usage"]["completion_tokens"] > 0
    assert busy.get("/is_paused") == {"is_paused": True}
    assert busy.http.get("/health").status_code == 200
    assert "paused" in refusal(busy, "/v1/completions", 503, prompt="a")
    assert busy.post("/resume") == {"status": "resumed"}
    assert busy.complete(prompt="a")["usage"]["completion_tokens"] == 16


def test_an_abort_by_id_cuts_short_a_pause_that_waits(busy, pool):
    reply = start_endless(busy, pool, request_id="long", n=256)
    pause = pool.submit(busy.post, "/pause?mode=wait")
    wait_until(lambda: busy.get("/is_paused")["is_paused"])
    assert busy.post("/abort_requests", request_ids=["other"])["aborted"] == 0
    assert not pause.done()
    assert busy.post("/abort_requests", request_ids=["cmpl-long"])["aborted"] == 1
    assert pause.result() == {"status": "paused"}
    assert reply.result()["choices"][-1]["finish_reason"] == "abort"
    busy.post("/resume")


@pytest.mark.parametrize(
    ("order", "advice"),
    [
        ("/pause?mode=keep&clear_cache=false", "/resume"),
        ("/pause?mode=keep", "/resume"),
        ("/sleep?mode=keep", "/wake_up"),
    ],
)
def test_what_a_pause_keeps_cannot_be_waited_for(busy, pool, order, advice):
    reply = start_endless(busy, pool, n=256)
    busy.post(order)
    for route in "/pause?mode=wait", "/sleep?mode=wait":
        assert advice in refusal(busy, route)
    busy.post("/abort_requests")
    assert reply.result()["choices"][-1]["finish_reason"] == "abort"
    busy.post("/pause?mode=wait")
    busy.post(advice)


def test_requests_wait_in_a_sleep_that_follows_a_pause(served, pool):
    served.post("/pause")
    served.post("/sleep")
    reply = pool.submit(greedy, served)
    wait_for(served, "vllm:num_requests_waiting")
    served.post("/wake_up")
    assert reply.result()["usage"]["completion_tokens"] == 8


@pytest.mark.parametrize(
    ("route", "body", "field"),
    [
        ("/abort_requests", {"request_id": "cmpl-7"}, "request_id"),
        ("/collective_rpc", {"method": "reload_weights", "kwargs": {"path": "a"}}, "kwargs.path"),
        ("/collective_rpc", {"method": "reload_weights", "weights_path": "a"}, "weights_path"),
        ("/reload_weights", {"path": "a", "version": "b"}, "version"),
    ],
)
def test_a_misnamed_field_does_not_turn_an_order_into_another(served, route, body, field):
    assert refusal(served, route, **body).startswith(f"{field} is not known")


@pytest.mark.parametrize(("clear_cache", "cached"), [("False", 32), ("true", 0)])
def test_a_pause_that_keeps_queues_new_requests(served, pool, clear_cache, cached):
    expected = drawn(greedy(served))
    served.post(f"/pause?mode=keep&clear_cache={clear_cache}")
    reply = pool.submit(greedy, served)
    wait_for(served, "vllm:num_requests_waiting")
    served.post("/resume")
    assert drawn(reply.result()) == expected
    assert reply.result()["usage"]["prompt_tokens_details"]["cached_tokens"] == cached


@pytest.mark.parametrize(
    ("route", "words"),
    [
        ("/pause?mode=later", "abort, wait, keep"),
        ("/sleep?level=3", "0, 1, 2"),
        ("/wake_up?tags=weights&tags=all", "kv_cache"),
        ("/reload_weights", "path"),
        ("/collective_rpc", "method"),
        ("/update_weight_version", "new_version"),
    ],
)
def test_a_bad_order_changes_nothing(served, route, words):
    assert words in refusal(served, route)
    assert served.get("/is_paused") == {"is_paused": False}


@pytest.mark.parametrize(("level", "state"), [(1, "weights_offloaded"), (2, "discard_all")])
def test_a_sleep_lasts_until_all_is_woken_and_changes_no_token(served, pool, level, state):
    before = greedy(served)
    assert served.post(f"/sleep?level={level}") == {"status": "sleeping", "level": level}
    assert served.metrics()("vllm:engine_sleep_state", sleep_state=state) == 1
    reply = pool.submit(greedy, served)
    wait_for(served, "vllm:num_requests_waiting")
    assert "/wake_up" in refusal(served, "/resume")
    assert served.post("/wake_up?tags=weights") == {"status": "sleeping", "tags": ["weights"]}
    assert served.get("/is_sleeping") == {"is_sleeping": True}
    assert served.post("/wake_up?tags=kv_cache") == {"status": "awake", "tags": ["kv_cache"]}
    assert drawn(reply.result()) == drawn(before)
    assert reply.result()["system_fingerprint"] == before["system_fingerprint"]
    assert served.metrics()("vllm:engine_sleep_state", sleep_state="awake") == 1


@pytest.mark.parametrize("order", ["/pause?mode=keep", "/sleep?level=2"])
def test_requests_that_nobody_wakes_the_engine_for_end_and_leave_nothing(old, pool, order):
    with Server(old, ON) as server:
        before = greedy(server)
        server.post(order)
        with pytest.raises(httpx.ReadTimeout):
            server.http.post("/v1/completions", json={"prompt": PROMPT}, timeout=0.2)
        wait_until(lambda: server.metrics()("vllm:request_success_total", finished_reason="abort"))
        scored = {"logprobs": 1, "prompt_logprobs": 1, "n": 2}
        reply = pool.submit(
            server.post, "/inference/v1/generate", token_ids=PROMPT, sampling_params=scored
        )
        wait_for(server, "vllm:num_requests_waiting", 2)
        assert server.post("/abort_requests")["aborted"] == 1
        ends = [(each["finish_reason"], each["token_ids"]) for each in reply.result()["choices"]]
        assert ends == [("abort", [])] * 2
        assert server.metrics()("troupe_requests_in_flight") == 0
        server.post("/wake_up")
        assert drawn(greedy(server)) == drawn(before)


def test_the_limit_on_queue_time_runs_on_in_a_sleep(old):
    with Server(old, ON, "--max-queue-time", 0.2) as server:
        server.post("/sleep?level=2")
        for stream in [False, True]:
            body = {"prompt": PROMPT, "stream": stream}
            assert "--max-queue-time" in refusal(server, "/v1/completions", 503, **body)


def test_a_trainer_may_overwrite_the_folder_that_serves(old, new, tmp_path):
    folder = shutil.copytree(old, tmp_path / "model")
    with Server(folder, ON) as server:
        before = drawn(greedy(server))
        for shard in folder.glob("*.safetensors"):
            shard.write_bytes(b"")
        assert drawn(greedy(server, cache_salt="apart")) == before
        shutil.copytree(new, folder, dirs_exist_ok=True)
        server.post("/collective_rpc", method="reload_weights")
        assert drawn(greedy(server)) != before


def test_a_sleep_gives_memory_back(tmp_path):
    model = write_tiny_model(tmp_path)
    heads = {"num_attention_heads": 32, "num_key_value_heads": 32, "head_dim": 128}
    edit_json(model / "config.json", intermediate_size=32768, **heads)
    weight_bytes = 2 * (3 * 32768 + 4 * 4096) * 64 * 2
    kv_bytes = 20 * 48 * 2 * 2 * 4096 * 2

    def resident():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) * 1024

    with Server(model, ON, "--load-format", "dummy") as server:
        server.complete(prompt=[[token] * 49 for token in range(20)], max_tokens=1)
        awake = resident()
        server.post("/sleep?level=1")
        light = resident()
        server.post("/sleep?level=2")
        assert awake - light > 0.8 * kv_bytes
        assert light - resident() > 0.8 * weight_bytes


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_reload_reaches_every_rank_and_replica_and_shares_no_prefix(old, new, ranks):
    flags = [ON, "--tensor-parallel-size", ranks, "--data-parallel-size", 2]

    def on_each_replica(server):
        body = {"prompt": PROMPT, "max_tokens": 8, "return_weight_versions": True, **GREEDY}
        pins = [{"X-data-parallel-rank": rank} for rank in "01"]
        return [server.http.post("/v1/completions", json=body, headers=pin).json() for pin in pins]

    with Server(new, *flags) as fresh:
        expected = greedy(fresh)
    with Server(old, *flags) as server:
        before = on_each_replica(server)[0]
        assert drawn(before) != drawn(expected)
        info = reload(server, new, weight_version="step-7")
        assert info == server.get("/weight_info")
        assert info["system_fingerprint"] == expected["system_fingerprint"]
        for reply in on_each_replica(server):
            assert drawn(reply) == drawn(expected)
            assert reply["system_fingerprint"] == expected["system_fingerprint"]
            assert reply["usage"]["prompt_tokens_details"]["cached_tokens"] == 0
            spans = reply["choices"][0]["weight_versions"]
            assert spans == [{"version": "step-7", "start": 0, "end": 8}]

        server.post("/collective_rpc", method="reload_weights", kwargs={"weights_path": str(old)})
        fingerprint = before["system_fingerprint"]
        assert server.get("/weight_info") == {
            "weight_version": "2",
            "system_fingerprint": fingerprint,
        }
        server.post("/update_weight_version", new_version="start")
        reply = on_each_replica(server)[1]
        assert drawn(reply) == drawn(before)
        assert reply["choices"][0]["weight_versions"][0]["version"] == "start"


def test_a_choice_that_spans_a_reload_names_both_versions(old, new, pool):
    # Long enough that the pause finds it running.
    flags = [ON, "--hf-overrides", '{"max_position_embeddings": 65536}', "--threads", 1]
    with Server(old, *flags) as server:
        reply = pool.submit(greedy, server, max_tokens=60000, return_weight_versions=True)
        wait_for(server, "vllm:generation_tokens_total")
        server.post("/pause?mode=keep&clear_cache=false")
        cut = int(server.metrics()("vllm:generation_tokens_total"))
        reload(server, new)
        assert server.get("/is_paused") == {"is_paused": True}
        server.post("/resume")
        wait_for(server, "vllm:generation_tokens_total", cut + 8)
        server.post("/abort_requests")
        tokens, logprobs = drawn(reply.result())
        assert reply.result()["choices"][0]["weight_versions"] == [
            {"version": "default", "start": 0, "end": cut},
            {"version": "1", "start": cut, "end": len(tokens)},
        ]
        rest = drawn(greedy(server, PROMPT + tokens[:cut], cache_salt="apart"))
        assert rest == (tokens[cut : cut + 8], logprobs[cut : cut + 8])


def test_adapters_and_a_draft_model_outlive_a_reload_and_a_sleep(old, new, tmp_path):
    tensors = random_tensors(json.loads((old / "config.json").read_text()), rank=2, size=0.5)
    drafts = {"method": "draft_model", "model": str(new), "num_speculative_tokens": 2}
    flags = [ON, *lora_flags(tuned=write_adapter(tmp_path, tensors, rank=2))]
    with Server(new, *flags) as fresh:
        expected = drawn(greedy(fresh, model="tuned"))
        assert expected != drawn(greedy(fresh))
    with Server(old, *flags, "--speculative-config", json.dumps(drafts)) as server:
        assert drawn(greedy(server, model="tuned")) != expected
        reload(server, new)
        assert drawn(greedy(server, model="tuned")) == expected
        server.post("/sleep?level=2")
        server.post("/wake_up")
        assert drawn(greedy(server, model="tuned")) == expected
        # The draft model is now the served one.
        assert greedy(server)["metrics"]["speculative_decoding"]["draft_acceptance_rate"] == 1


def cut_short(folder):
    shard = folder / "model-00002-of-00002.safetensors"
    shard.write_bytes(shard.read_bytes()[:-100])


def give_other_shapes(folder):
    shard = folder / "model-00001-of-00002.safetensors"
    assert b"[32, 48]" in shard.read_bytes()
    shard.write_bytes(shard.read_bytes().replace(b"[32, 48]", b"[48, 32]"))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (shutil.rmtree, "has no folder"),
        (cut_short, "model-00002-of-00002.safetensors"),
        (give_other_shapes, "[48, 32]"),
        (lambda folder: write_scaled_llama(folder, down_proj=float("nan")), "down_proj"),
        (lambda folder: edit_json(folder / "config.json", num_hidden_layers=3), "layers is 3"),
        (lambda folder: edit_json(folder / "config.json", rms_norm_eps=0.1), "norms"),
        (lambda folder: (folder / "config.json").write_text("{"), "config.json"),
    ],
)
def test_a_bad_checkpoint_leaves_what_was_served_unharmed(served, new, tmp_path, spoil, words):
    before, info = greedy(served), served.get("/weight_info")
    folder = shutil.copytree(new, tmp_path / "bad")
    spoil(folder)
    assert words in refusal(served, "/reload_weights", path=str(folder))
    after = greedy(served)
    assert drawn(after) == drawn(before)
    assert after["usage"]["prompt_tokens_details"]["cached_tokens"] == 32
    assert served.get("/weight_info") == info


def test_a_deep_sleep_notices_that_its_folder_has_gone_or_changed(old, new, tmp_path):
    folder = shutil.copytree(old, tmp_path / "model")
    with Server(folder, ON) as server:
        before = greedy(server)
        server.post("/sleep?level=2")
        shutil.rmtree(folder)
        assert "has no folder" in refusal(server, "/wake_up")
        assert server.get("/is_sleeping") == {"is_sleeping": True}
        shutil.copytree(new, folder)
        assert server.post("/wake_up") == {"status": "awake", "tags": None}
        assert server.get("/weight_info")["weight_version"] == "1"
        assert drawn(greedy(server)) != drawn(before)

        server.post("/sleep?level=2")
        reload(server, old)
        server.post("/wake_up?tags=kv_cache")
        assert drawn(greedy(server)) == drawn(before)


@pytest.mark.parametrize(
    ("order", "outcome"), [("/pause?mode=keep", "length"), ("/sleep?level=2", "abort")]
)
def test_a_paused_engine_drains_and_shuts_down(old, pool, order, outcome):
    with Server(old, ON, "--shutdown-timeout", 600) as server:
        server.post(order)
        reply = pool.submit(greedy, server)
        wait_for(server, "vllm:num_requests_waiting")
        server.process.send_signal(signal.SIGTERM)
        assert reply.result()["choices"][0]["finish_reason"] == outcome
        assert server.process.wait(timeout=60) == 0
