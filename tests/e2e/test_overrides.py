"""Flags that override a model's files, and what a dry run finds without its weights."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from harness import TROUPE, Server, edit_json, failure_of, hub_environment, write_checkpoint

GREEDY = {"prompt": list(range(3, 40)), "temperature": 0, "logprobs": 0}


def test_hf_overrides_serve_what_an_edited_config_does(tmp_path):
    changes = {"rope_parameters": {"rope_theta": 50.0}, "max_position_embeddings": 99}
    model = write_checkpoint(tmp_path)

    def observe(*flags):
        with Server(model, *flags) as server:
            context = server.get("/v1/models")["data"][0]["max_model_len"]
            return context, server.complete(**GREEDY)["choices"][0]["logprobs"]

    plain, overridden = observe(), observe("--hf-overrides", json.dumps(changes))
    edit_json(model / "config.json", **changes)
    assert overridden == observe()
    assert (overridden[0], overridden[1] == plain[1]) == (99, False)


def test_overridden_defaults_lie_over_the_models_and_their_limit_is_a_ceiling(tmp_path):
    model = write_checkpoint(tmp_path)
    (model / "generation_config.json").write_text('{"top_k": 1, "max_new_tokens": 9}')
    with Server(model, "--override-generation-config", '{"max_new_tokens": 5}') as server:
        reply = server.complete(
            prompt=[3], n=4, max_tokens=20, ignore_eos=True, return_token_ids=True
        )
        [tokens] = {tuple(choice["token_ids"]) for choice in reply["choices"]}
        assert len(tokens) == 5


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--hf-overrides", "[1]"),
        ("--hf-overrides", '{"hidden_size": "wide"}'),
        ("--override-generation-config", '{"temperature": -1}'),
    ],
)
def test_a_bad_override_names_its_flag(tiny_server, flag, value):
    assert flag in failure_of(tiny_server(flag, value), (1, 2))


def test_the_flags_token_goes_to_the_hub_in_place_of_the_environments(tmp_path):
    tokens = set()

    class EmptyHub(BaseHTTPRequestHandler):
        def answer(self):
            tokens.add(self.headers["Authorization"])
            self.send_error(404)

        do_GET = do_HEAD = answer

    with HTTPServer(("127.0.0.1", 0), EmptyHub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        environment = hub_environment(hub.server_port, tmp_path) | {"HF_TOKEN": "hf_other"}
        log = failure_of(Server("some/model", "--hf-token", "hf_mine", env=environment))
        hub.shutdown()
    assert tokens == {"Bearer hf_mine"}
    assert "hf_mine" not in log


def dry_run(model, *flags):
    command = [TROUPE, "serve", model, "--dry-run", *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_a_dry_run_reads_no_weights_and_starts_no_logger(tmp_path):
    model = write_checkpoint(tmp_path / "model")
    for shard in model.glob("*.safetensors"):
        shard.write_text("not read")
    loggers = ["--stat-logger", f"jsonl:{tmp_path}/log", "--stat-logger", f"exec:>{tmp_path}/ran"]
    assert dry_run(model, *loggers).returncode == 0
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--max-model-len", "161"], "context of 160"),
        (["--tensor-parallel-size", "4"], "--tensor-parallel-size"),
        (["--stat-logger", "syslog"], "jsonl:PATH"),
        (["--kv-events-config", '{"hwm": 0}'], "hwm"),
    ],
)
def test_a_dry_run_finds_what_would_stop_the_start(tmp_path, flags, words):
    result = dry_run(write_checkpoint(tmp_path), *flags)
    assert result.returncode != 0
    assert words in result.stderr
