"""An embedder sleeps, wakes and takes new weights, those of its Dense modules too."""

import json
import shutil

import pytest
from harness import FIXTURES, Server, edit_json
from scripted_model import write_safetensors

SOURCE = FIXTURES / "pooling" / "xlm_roberta_dense"
EXPECTED = json.loads((SOURCE / "expected.json").read_text())[2]  # One text, and no pair.


def copy_model(folder):
    shutil.copytree(SOURCE, folder)
    shutil.copy(FIXTURES / "tokenizers" / "bert.json", folder / "tokenizer.json")
    return folder


def embed(server):
    reply = server.post("/v1/embeddings", input=EXPECTED["tokens"], add_special_tokens=False)
    return reply["data"][0]["embedding"]


@pytest.fixture
def server(tmp_path):
    with Server(copy_model(tmp_path / "old"), "--enable-control-routes") as server:
        yield server


def test_an_embedder_gives_the_same_vector_after_a_sleep(server):
    before = embed(server)
    assert before == pytest.approx(EXPECTED["usual"], abs=1e-4)
    for level in [1, 2]:
        server.post(f"/sleep?level={level}")
        assert server.get("/is_sleeping") == {"is_sleeping": True}
        server.post("/wake_up")
        assert embed(server) == before


def test_a_reload_takes_a_new_head_and_refuses_another_pooling(server, tmp_path):
    before = embed(server)
    new = copy_model(tmp_path / "new")
    edit_json(new / "1_Pooling" / "config.json", pooling_mode="mean")
    assert server.http.post("/reload_weights", json={"path": str(new)}).status_code == 400
    edit_json(new / "1_Pooling" / "config.json", pooling_mode="cls")
    head = new / "3_Dense" / "model.safetensors"
    write_safetensors(head, {"linear.weight": ([5, 24], [0.0] * 120)})
    assert server.http.post("/reload_weights", json={"path": str(new)}).status_code == 400
    assert embed(server) == before
    write_safetensors(head, {"linear.weight": ([10, 24], [0.0] * 240)})
    assert server.http.post("/reload_weights", json={"path": str(new)}).status_code == 200
    assert embed(server) == [0] * 10
