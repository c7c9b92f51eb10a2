"""A fingerprint, a request and a choice's seed are enough to get that choice's tokens again."""

import json
import shutil

import pytest
from harness import Server, edit_json, write_checkpoint

REQUEST = {"max_tokens": 24, "ignore_eos": True, "temperature": 1.5, "return_token_ids": True}


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("receipts") / "model")


def fingerprint_in_record(server, reply):
    return server.get(f"/requests/{reply['id']}")["system_fingerprint"]


def fingerprint_of(folder, *flags):
    with Server(folder, *flags) as server:
        return fingerprint_in_record(server, server.complete(prompt="a", max_tokens=1))


@pytest.fixture(scope="module")
def fingerprint(checkpoint):
    return fingerprint_of(checkpoint)


@pytest.fixture
def copy(checkpoint, tmp_path):
    return shutil.copytree(checkpoint, tmp_path / "copy")


def test_a_choice_replayed_alone_on_another_server_gives_the_same_tokens(checkpoint, copy):
    prompts = ["one prompt", "and another"]
    with Server(checkpoint) as server:
        reply = server.complete(prompt=prompts, n=3, **REQUEST)
        first = fingerprint_in_record(server, reply)
    assert first.startswith("fp_")
    assert reply["system_fingerprint"] == first
    assert len({tuple(choice["token_ids"]) for choice in reply["choices"]}) == 6
    with Server(copy, "--threads", 1, "--max-num-seqs", 1, "--enforce-eager") as server:
        for choice, receipt in zip(reply["choices"], reply["metrics"]["choices"], strict=True):
            seed = int(float(receipt["seed"]))  # As JavaScript or jq would keep it.
            again = server.complete(prompt=prompts[choice["index"] // 3], seed=seed, **REQUEST)
            assert fingerprint_in_record(server, again) == first
            assert again["choices"][0]["token_ids"] == choice["token_ids"]


@pytest.mark.parametrize("shard", [0, -1])
def test_one_bit_of_one_weight_changes_the_fingerprint(copy, fingerprint, shard):
    path = sorted(copy.glob("*.safetensors"))[shard]
    content = bytearray(path.read_bytes())
    content[-4] ^= 1  # The lowest bit of a number, whatever its type.
    path.write_bytes(content)
    assert fingerprint_of(copy) != fingerprint


def test_the_configs_and_the_tokenizer_change_the_fingerprint(copy, fingerprint):
    seen = [fingerprint]
    edit_json(copy / "config.json", rms_norm_eps=0.001)
    seen.append(fingerprint_of(copy))
    (copy / "generation_config.json").write_text(json.dumps({"top_k": 3}))
    seen.append(fingerprint_of(copy))
    edit_json(copy / "tokenizer.json", normalizer={"type": "NFC"})
    seen.append(fingerprint_of(copy))
    assert len(set(seen)) == 4


@pytest.mark.parametrize(
    "flags",
    [
        ("--dtype", "float16"),
        ("--kv-cache-dtype", "float32"),
        ("--quantization", "int8"),
        ("--tensor-parallel-size", 2),
        ("--chat-template", "{{ messages[0].content }}"),
        ("--tool-call-parser", "hermes"),
        ("--default-chat-template-kwargs", '{"a": 1}'),
        ("--load-format", "dummy"),
    ],
    ids=lambda flags: flags[0],
)
def test_a_flag_that_can_change_a_token_changes_the_fingerprint(checkpoint, fingerprint, flags):
    assert fingerprint_of(checkpoint, *flags) != fingerprint
