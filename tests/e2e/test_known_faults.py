"""Faults that other servers have had, where no test of a feature already stands in their way."""

import json
import shutil

import pytest
from harness import FIXTURES, Server, edit_json, write_tiny_model
from scripted_model import ScriptedModel
from tokenizers import Tokenizer

TEXT = "/v1/completions"
CHAT = "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Hello"}]
EMOJI = "a🦩b"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return ScriptedModel(tmp_path_factory.mktemp("scripted"), [EMOJI])


@pytest.fixture(scope="module")
def scripted(model):
    with Server(model.folder, "--threads", 1) as server:
        yield server


def test_a_stream_goes_on_when_the_first_of_its_choices_ends(tiny):
    request = {"prompt": "a", "seed": 1, "n": 3, "max_tokens": 20, "return_token_ids": True}
    first, *others = [c["token_ids"] for c in tiny.complete(**request)["choices"]]
    assert first[0] not in others[0] + others[1]
    chunks = [c["choices"][0] for c in tiny.stream(TEXT, stop_token_ids=first[:1], **request)]
    streams = [[c["token_ids"][0] for c in chunks if c["index"] == i] for i in range(3)]
    assert streams == [first[:1], *others]


def test_seeded_choices_differ_from_each_other_and_repeat(tiny):
    request = {"prompt": "a", "seed": 1, "n": 8}
    choices = tiny.complete(**request)["choices"]
    assert len({choice["text"] for choice in choices}) == 8
    assert tiny.complete(**request)["choices"] == choices


def test_an_emoji_split_over_tokens_is_whole_in_the_text_and_in_the_bytes(scripted, model):
    request = {"messages": model.messages(EMOJI), "logprobs": True, "max_tokens": 5}
    parts = [chunk["choices"][0] for chunk in scripted.stream(CHAT, **request)]
    assert [part["delta"]["content"] for part in parts] == ["a", "", "", "🦩", "b"]
    entries = [entry for part in parts for entry in part["logprobs"]["content"]]
    assert b"".join(bytes(entry["bytes"]) for entry in entries) == EMOJI.encode()
    (whole,) = scripted.post(CHAT, **request)["choices"]
    assert (whole["message"]["content"], whole["logprobs"]["content"]) == (EMOJI, entries)


def test_a_forced_lone_lead_byte_becomes_a_replacement_character(scripted, model):
    lead = [model.tokenizer.token_to_id("\xf0")]  # This byte is spelled as itself.
    request = {"messages": HELLO, "allowed_token_ids": lead, "max_tokens": 3, "logprobs": True}
    texts = [chunk["choices"][0]["delta"]["content"] for chunk in scripted.stream(CHAT, **request)]
    assert texts == ["", "\ufffd", "\ufffd\ufffd"]
    (whole,) = scripted.post(CHAT, **request)["choices"]
    assert whole["message"]["content"] == b"\xf0\xf0\xf0".decode(errors="replace")
    assert [entry["bytes"] for entry in whole["logprobs"]["content"]] == [[0xF0]] * 3


def test_logprobs_are_finite_however_far_apart_the_logits(tmp_path):
    with Server(ScriptedModel(tmp_path, [], gain=1e6).folder, "--threads", 1) as server:
        reply = server.complete(prompt=[40, 41, 42], echo=True, logprobs=20, max_tokens=2)
    logprobs = reply["choices"][0]["logprobs"]
    values = logprobs["token_logprobs"][1:]
    values += [value for top in logprobs["top_logprobs"][1:] for value in top.values()]
    assert len(values) > 20
    assert all(-9999 <= value <= 0 for value in values)


def test_a_padding_id_is_never_sampled_and_takes_no_bias(tmp_path, tiny_vocabulary):
    write_tiny_model(tmp_path, eos_token="</s>")  # An end token that the vocabulary has.
    edit_json(tmp_path / "config.json", vocab_size=2 * tiny_vocabulary)
    with Server(tmp_path, "--load-format", "dummy", "--threads", 1) as server:
        reply = server.complete(prompt="a", n=8, seed=1, return_token_ids=True)
        biased = server.http.post(TEXT, json={"prompt": "a", "logit_bias": {tiny_vocabulary: 100}})
    assert max(id for choice in reply["choices"] for id in choice["token_ids"]) < tiny_vocabulary
    assert (biased.status_code, biased.json()["error"]["param"]) == (400, "logit_bias")


def test_a_prompt_has_one_bos_token_whether_the_template_or_the_tokenizer_adds_it(tmp_path):
    write_tiny_model(tmp_path)
    path = shutil.copy(FIXTURES / "tokenizers" / "llama3.json", tmp_path / "tokenizer.json")
    tokenizer = Tokenizer.from_file(str(path))
    expected = tokenizer.encode("Hello")
    assert expected.special_tokens_mask[0] == sum(expected.special_tokens_mask) == 1
    edit_json(tmp_path / "config.json", vocab_size=tokenizer.get_vocab_size())
    template = "{{ bos_token }}{{ messages[0].content }}"
    edit_json(
        tmp_path / "tokenizer_config.json", chat_template=template, bos_token=expected.tokens[0]
    )
    with Server(tmp_path, "--load-format", "dummy", "--threads", 1) as server:
        request = {"max_tokens": 1, "return_token_ids": True}
        assert server.post(CHAT, messages=HELLO, **request)["prompt_token_ids"] == expected.ids
        (choice,) = server.complete(prompt="Hello", **request)["choices"]
    assert choice["prompt_token_ids"] == expected.ids


@pytest.mark.parametrize("source", ["auto", "vllm"])
def test_an_end_of_turn_id_found_only_in_the_generation_config_ends_the_turn(tmp_path, source):
    model = ScriptedModel(tmp_path, [EMOJI])
    (tmp_path / "generation_config.json").write_text(
        json.dumps({"eos_token_id": model.encode("b")})
    )
    with Server(tmp_path, "--generation-config", source, "--threads", 1) as server:
        (choice,) = server.post(CHAT, messages=model.messages(EMOJI))["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == ("a🦩", "stop")
