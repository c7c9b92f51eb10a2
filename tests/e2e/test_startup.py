"""A server that cannot start says why and exits; one that is starting says so."""

import http.server
import json
import re
import socket
import threading
from contextlib import closing

import httpx
import pytest
from harness import Server, edit_json, failure_of, hub_environment, write_checkpoint


@pytest.fixture
def checkpoint(tmp_path):
    """A whole checkpoint in two shards, for a test to damage."""
    return write_checkpoint(tmp_path / "model")


@pytest.fixture
def empty_hub(tmp_path):
    """A hub with no models, which answers only while `may_answer` is set."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            hub.may_answer.wait()
            self.send_error(404)

        do_HEAD = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as hub:
        hub.may_answer = threading.Event()
        hub.env = hub_environment(hub.server_port, tmp_path)
        threading.Thread(target=hub.serve_forever, args=[0.02]).start()
        yield hub
        hub.may_answer.set()
        hub.shutdown()


def test_the_undamaged_checkpoint_serves(checkpoint):
    with Server(checkpoint) as server:
        reply = server.complete(prompt=[10], max_tokens=3, ignore_eos=True)
        assert "the model's type is llama" in server.log
    assert reply["usage"]["completion_tokens"] == 3


def test_a_missing_folder_is_named(tmp_path):
    assert f"{tmp_path / 'absent'}: No such file" in failure_of(Server(tmp_path / "absent"))


@pytest.mark.parametrize(
    "name", ["config.json", "tokenizer.json", "model-00002-of-00002.safetensors"]
)
def test_a_missing_file_is_named(checkpoint, name):
    (checkpoint / name).unlink()
    assert name in failure_of(Server(checkpoint))


def test_a_folder_without_weights_is_refused(tiny_model):
    assert "model.safetensors" in failure_of(Server(tiny_model))


@pytest.mark.parametrize("has_base", [True, False])
def test_an_adapter_is_named(checkpoint, has_base):
    (checkpoint / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    if not has_base:
        (checkpoint / "config.json").unlink()
    assert "has adapter_config.json" in failure_of(Server(checkpoint))


@pytest.mark.parametrize("ranks", [1, 2])
def test_tensors_that_the_config_has_no_place_for_are_named(checkpoint, ranks):
    edit_json(checkpoint / "config.json", num_hidden_layers=1)
    message = failure_of(Server(checkpoint, "--tensor-parallel-size", ranks))
    assert "holds model.layers.1.input_layernorm.weight" in message


@pytest.mark.parametrize("end", [0, 5, 100, -1])
def test_a_truncated_shard_is_named(checkpoint, end):
    shard = checkpoint / "model-00002-of-00002.safetensors"
    shard.write_bytes(shard.read_bytes()[:end])
    assert f"{shard} is truncated" in failure_of(Server(checkpoint))


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json"])
def test_a_truncated_json_file_is_named(checkpoint, name):
    file = checkpoint / name
    file.write_bytes(file.read_bytes()[:100])
    assert name in failure_of(Server(checkpoint))


def test_a_tensor_that_holds_nan_is_named(checkpoint):
    shard = checkpoint / "model-00002-of-00002.safetensors"
    content = shard.read_bytes()
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    header.pop("__metadata__", None)
    last = max(header, key=lambda name: header[name]["data_offsets"])
    shard.write_bytes(content[:-4] + b"\xff" * 4)
    assert f"the tensor {last} in {shard} holds NaN" in failure_of(Server(checkpoint))


def test_a_bad_sampling_default_stops_the_start_unless_the_flag_replaces_it(checkpoint, tmp_path):
    (checkpoint / "generation_config.json").write_text('{"top_p": 0.0}')
    (tmp_path / "generation_config.json").write_text('{"top_p": 0.5}')
    assert re.search("top_p is 0.0.*--generation-config vllm", failure_of(Server(checkpoint)))
    for source in ["vllm", tmp_path]:
        with Server(checkpoint, "--generation-config", source) as server:
            reply = server.complete(prompt=[10], max_tokens=3, ignore_eos=True)
        assert reply["usage"]["completion_tokens"] == 3


def test_a_model_that_the_hub_lacks_is_named(empty_hub):
    empty_hub.may_answer.set()
    message = failure_of(Server("nobody/nothing", env=empty_hub.env))
    assert "nobody/nothing is neither a folder nor a model" in message


def test_offline_mode_is_named_when_it_forbids_a_download(empty_hub):
    message = failure_of(Server("nobody/nothing", env=empty_hub.env | {"HF_HUB_OFFLINE": "1"}))
    assert "nobody/nothing" in message
    assert "HF_HUB_OFFLINE" in message


def test_a_busy_port_is_named(checkpoint):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        message = failure_of(Server(checkpoint, "--port", port))
    assert f"port {port}: Address already in use" in message
    assert "--port" in message


@pytest.mark.parametrize(
    "flags",
    [
        "--no-such-flag",
        "--port 70000",
        "--port eighty",
        "--dtype int3",
        "--device abacus",
        "--threads -1",
        "--max-num-seqs 0",
        "--max-model-len 1000000",
        "--max-model-len 64 --num-gpu-blocks-override 2",
        "--block-size 10",
        "--admission-policy hopeful",
        "--scheduling-policy random",
        "--quantization int3",
        "--max-num-queued-tokens 0",
        "--max-queue-time 0",
        "--shutdown-timeout -1",
        "--log-level loud",
    ],
)
def test_a_bad_flag_is_named(checkpoint, flags):
    assert flags.split()[0] in failure_of(Server(checkpoint, *flags.split()), statuses=(1, 2))


def test_a_vllm_command_line_is_taken_as_it_is(tiny_server):
    with tiny_server("--max_model_len=1K", "--trust-remote-code") as server:
        assert server.get("/v1/models")["data"][0]["max_model_len"] == 1024
        assert "--trust-remote-code has no effect" in server.log


def test_a_loading_server_is_live_but_not_healthy(empty_hub):
    with closing(Server("nobody/nothing", env=empty_hub.env)) as server:
        server.wait_for_log("loading nobody/nothing")
        with httpx.Client(base_url=server.url, timeout=60) as client:
            assert client.get("/live").status_code == 200
            assert client.get("/health").status_code == 503
            reply = client.post("/v1/completions", json={"prompt": "a"})
    assert reply.status_code == 503
    assert int(reply.headers["Retry-After"]) > 0
    assert "loading" in reply.json()["error"]["message"]
