"""Checkpoints that are written to while the server reads them."""

import json
import resource
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import cycle

import pytest
from gguf_conversion import convert_tensors, read_checkpoint, write_gguf
from harness import Server
from scaled_weights import write_scaled_llama
from test_control import ON, drawn, greedy, refusal, reload


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("versions")
    return write_scaled_llama(folder / "old"), write_scaled_llama(
        folder / "new", v_proj=-3, up_proj=2
    )


def largest_shard(folder):
    return max(folder.glob("*.safetensors"), key=lambda path: path.stat().st_size)


def as_safetensors(versions, folder):
    """The model to serve, the file that changes, and its content in each version."""
    shard = largest_shard(shutil.copytree(versions[0], folder / "model"))
    return shard.parent, shard, [(each / shard.name).read_bytes() for each in versions]


def as_gguf(versions, folder):
    def slow_down(writer):
        writer.add_array("general.tags", ["tag"] * 50_000)

    path, contents = folder / "model.gguf", []
    for config, tensors in map(read_checkpoint, versions):
        write_gguf(path, config, convert_tensors(config, tensors), edit=slow_down)
        contents.append(path.read_bytes())
    return path, path, contents


@pytest.mark.parametrize("is_renamed", [False, True])
@pytest.mark.parametrize("save", [as_safetensors, as_gguf])
def test_a_checkpoint_that_is_being_saved_is_refused_or_loaded_whole(
    versions, tmp_path, save, is_renamed
):
    model, file, contents = save(versions, tmp_path)
    with Server(model, ON) as server, ThreadPoolExecutor() as pool:
        whole = {}
        for content in contents:
            file.write_bytes(content)
            fingerprint = reload(server, model)["system_fingerprint"]
            whole[fingerprint] = drawn(greedy(server))
        assert len({str(each) for each in whole.values()}) == 2

        def reload_until_refused_often():
            num_refused = 0
            for _ in range(20_000):
                reply = server.http.post("/reload_weights", json={"path": str(model)})
                assert reply.status_code in (200, 400), reply.text
                answer = greedy(server)
                assert drawn(answer) == whole[answer["system_fingerprint"]]
                num_refused += reply.status_code == 400
                if num_refused == 40:
                    return True
            return False

        reloads = pool.submit(reload_until_refused_often)
        # The pauses are longer than a tick of the files' clock.
        for content, pause in zip(cycle(contents), cycle([0.011, 0.013, 0.03]), strict=False):
            written = tmp_path / "next" if is_renamed else file
            written.write_bytes(content)
            written.rename(file)
            if wait([reloads], pause).done:
                break
        assert reloads.result()


def test_a_draft_model_that_was_overwritten_is_named_and_not_misread(versions, tmp_path):
    draft, shard, contents = as_safetensors(versions, tmp_path)
    drafts = {"method": "draft_model", "model": str(draft), "num_speculative_tokens": 2}
    with Server(versions[0], ON, "--speculative-config", json.dumps(drafts)) as server:
        before = drawn(greedy(server))
        shard.write_bytes(contents[1])
        assert f"{shard} changed" in refusal(server, "/reload_weights", path=str(versions[1]))
        assert drawn(greedy(server)) == before


def test_a_bus_error_that_no_checkpoint_caused_still_ends_the_server(versions):
    with Server(versions[0]) as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_CORE, (0, 0))
        server.process.send_signal(signal.SIGBUS)
        assert server.process.wait(60) == -signal.SIGBUS
