"""Model files load the same however they were saved, and a stand-in for one is named."""

import json
import math
import os
import shutil

import pytest
from harness import Server, edit_json, failure_of, write_checkpoint

TEMPLATE = "{% for message in messages %}\né{{ message.content }}\n{% endfor %}\n{{ eos_token }}\n"
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"


def behaviour_of(model, *flags):
    with Server(model, *flags) as server:
        chat = server.post(
            "/v1/chat/completions",
            messages=[{"role": "user", "content": "river"}],
            max_tokens=8,
            seed=1,
            logprobs=True,
            return_token_ids=True,
        )
        assert server.metrics()("vllm:generation_tokens_total", model_name=server.model) > 0
    return chat["prompt_token_ids"], chat["choices"]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = write_checkpoint(tmp_path_factory.mktemp("original"))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    (folder / "tokenizer_config.json").write_text('{\n"bos_token": "a"\n}\n')
    (folder / "special_tokens_map.json").write_text('{\n"eos_token": "z"\n}\n')
    (folder / "generation_config.json").write_text('{\n"top_k": 3\n}\n')
    return folder


@pytest.fixture(scope="module")
def expected(original):
    return behaviour_of(original)


@pytest.fixture
def copy(original, tmp_path):
    return shutil.copytree(original, tmp_path / "mes modèles {été}")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_saved_on_windows_load_the_same(copy, expected, encoding):
    for file in [*copy.glob("*.json"), *copy.glob("*.jinja")]:
        file.write_text(file.read_text(), encoding=encoding, newline="\r\n")
    assert behaviour_of(f"{copy}/") == expected

    template = (copy / "chat_template.jinja").rename(copy / "ma façon.jinja")
    config = copy / "réglages.yaml"
    settings = f"model: {copy}/\nchat-template: {template}\n"
    config.write_text(settings, encoding=encoding, newline="\r\n")
    assert behaviour_of(None, "--config", config) == expected


def test_links_to_the_folder_and_to_its_files_load_the_same(copy, expected, tmp_path):
    links = tmp_path / "deep" / "links"
    links.mkdir(parents=True)
    for file in copy.iterdir():
        (links / file.name).symlink_to(f"../../{copy.name}/{file.name}")
    (tmp_path / "latest").symlink_to(links)
    assert behaviour_of(f"{tmp_path}/latest/") == expected


def test_a_path_that_is_not_utf8_leaves_replies_and_metrics_valid(copy, expected, tmp_path):
    assert behaviour_of(copy.rename(tmp_path / os.fsdecode("modèle".encode("latin-1")))) == expected


def test_shards_with_no_index_load_the_same(copy, expected):
    (copy / "model.safetensors.index.json").unlink()
    assert behaviour_of(copy) == expected


def test_a_processors_template_and_pythons_numbers_load_the_same(copy, expected):
    (copy / "chat_template.jinja").unlink()
    (copy / "chat_template.json").write_text(json.dumps({"chat_template": TEMPLATE}))
    edit_json(copy / "config.json", best_loss=math.nan)
    edit_json(copy / "tokenizer_config.json", model_max_length=math.inf)
    assert behaviour_of(copy) == expected


def test_an_end_token_that_only_the_config_lists_is_one_token_and_ends_a_choice(tmp_path):
    write_checkpoint(tmp_path, "abc")
    listed = {"3": {"content": "<end>", "special": True}}
    config = {"added_tokens_decoder": listed, "eos_token": "<end>"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    with Server(tmp_path) as server:
        assert server.post("/tokenize", prompt="a<end>b")["tokens"] == [0, 3, 1]
        reply = server.complete(prompt="a", logit_bias={"3": 100}, return_token_ids=True)
    choice = reply["choices"][0]
    assert (choice["token_ids"], choice["text"], choice["finish_reason"]) == ([3], "", "stop")


def test_a_link_to_nothing_is_named(copy):
    shard = copy / "model-00002-of-00002.safetensors"
    shard.unlink()
    shard.symlink_to("../../blobs/0123")
    message = failure_of(Server(copy))
    assert f"{shard} is a symbolic link to ../../blobs/0123, which does not" in message


@pytest.mark.parametrize(
    "name", ["model-00002-of-00002.safetensors", "tokenizer.json", "chat_template.jinja"]
)
def test_a_git_lfs_pointer_is_named(copy, name):
    (copy / name).write_text(LFS_POINTER)
    assert f"{name} is a Git LFS pointer" in failure_of(Server(copy))


def test_a_git_lfs_pointer_is_not_taken_for_a_template(copy):
    (copy / "mine.jinja").write_text(LFS_POINTER)
    message = failure_of(Server(copy, "--chat-template", copy / "mine.jinja"))
    assert "mine.jinja is a Git LFS pointer" in message
