"""The shapes and the meaning of logprobs."""

import itertools
import math
import shutil

import pytest
from harness import FIXTURES, Server, edit_json, write_tiny_model
from tokenizers import Tokenizer

PROMPT = list(range(40, 80))
CHAT = {"messages": [{"role": "user", "content": "Go"}], "seed": 1, "ignore_eos": True}


def test_an_echo_gives_four_full_arrays_whether_or_not_the_prompt_is_cached(tiny):
    request = {"prompt": PROMPT, "max_tokens": 1, "temperature": 0, "cache_salt": "echo"}
    cold = tiny.complete(echo=True, logprobs=1, **request)["choices"][0]["logprobs"]
    tiny.complete(**request)
    assert tiny.complete(**request)["usage"]["prompt_tokens_details"]["cached_tokens"] == 32
    assert tiny.complete(echo=True, logprobs=1, **request)["choices"][0]["logprobs"] == cold
    assert {name: len(values) for name, values in cold.items()} == dict.fromkeys(
        ["text_offset", "token_logprobs", "tokens", "top_logprobs"], len(PROMPT) + 1
    )
    assert cold["token_logprobs"][0] is None
    assert cold["top_logprobs"][0] is None
    assert cold["token_logprobs"][-1] == max(cold["top_logprobs"][-1].values())


def test_sampled_tokens_score_as_they_do_in_a_prompt(tiny):
    """So temperature, bias and penalties leave logprobs alone."""
    fields = {"temperature": 0.3, "logit_bias": {50: 2}, "frequency_penalty": 1, "top_k": 5}
    (choice,) = tiny.complete(
        prompt=PROMPT, seed=1, ignore_eos=True, logprobs=3, return_token_ids=True, **fields
    )["choices"]
    forced = tiny.complete(prompt=PROMPT + choice["token_ids"], echo=True, logprobs=3, max_tokens=0)
    for name in ["tokens", "token_logprobs", "top_logprobs"]:
        assert forced["choices"][0]["logprobs"][name][len(PROMPT) :] == choice["logprobs"][name]


def test_offsets_point_into_the_echoed_text(tiny):
    text = "The troupe reached the harbour town."
    (choice,) = tiny.complete(prompt=text, echo=True, logprobs=0, max_tokens=0)["choices"]
    tokens = choice["logprobs"]["tokens"]
    assert choice["text"] == "".join(tokens) == text
    assert choice["logprobs"]["text_offset"] == [0, *itertools.accumulate(map(len, tokens[:-1]))]


@pytest.mark.parametrize("name", ["llama2", "mistral", "gemma", "phi3"])
def test_offsets_pass_over_what_the_tokenizer_adds_or_drops(tmp_path, name):
    file = FIXTURES / "tokenizers" / f"{name}.json"
    reference = Tokenizer.from_file(str(file))
    shutil.copy(file, write_tiny_model(tmp_path) / "tokenizer.json")
    edit_json(tmp_path / "config.json", vocab_size=reference.get_vocab_size())
    (tmp_path / "tokenizer_config.json").unlink()
    fields = {"echo": True, "logprobs": 0, "max_tokens": 2}
    fields["allowed_token_ids"] = [reference.token_to_id("or")]
    texts = ["the play", "a <s> b", "<s>the end", " the", "  a  café au lait ", "a</s>\n the end"]
    with Server(tmp_path, "--load-format", "dummy", "--threads", 1) as server:
        for text in texts:
            (choice,) = server.complete(prompt=text, **fields)["choices"]
            starts = [start for start, _ in reference.encode(text).offsets]
            assert choice["text"] == text + "oror"
            assert choice["logprobs"]["text_offset"] == [*starts, len(text), len(text) + 2], text
        (choice,) = server.complete(prompt=reference.encode("the play").ids, **fields)["choices"]
    logprobs = choice["logprobs"]
    for token, start in zip(logprobs["tokens"], logprobs["text_offset"], strict=True):
        assert choice["text"].startswith(token, start)


def test_text_offsets_skip_the_special_tokens_that_the_text_skips(tiny):
    special = 1
    reply = tiny.complete(prompt="ab", allowed_token_ids=[special], max_tokens=3, logprobs=0)
    assert reply["choices"][0]["text"] == ""
    assert reply["choices"][0]["logprobs"]["text_offset"] == [0, 0, 0]


def test_chat_entries_carry_raw_bytes_and_sorted_alternatives(tiny):
    fields = {"max_tokens": 60, "logprobs": True, "top_logprobs": 5, "skip_special_tokens": False}
    (choice,) = tiny.post("/v1/chat/completions", **CHAT, **fields)["choices"]
    entries = choice["logprobs"]["content"]
    assert len(entries) == 60
    data = b"".join(bytes(entry["bytes"]) for entry in entries)
    assert data.decode(errors="replace") == choice["message"]["content"]
    for entry in entries:
        assert entry["token"] == bytes(entry["bytes"]).decode(errors="replace")
        top = [other["logprob"] for other in entry["top_logprobs"]]
        assert len(top) == 5
        assert top == sorted(top, reverse=True)
        assert entry["logprob"] <= top[0]


def test_the_whole_vocabulary_sums_to_one_and_gives_the_ranks(tiny_server, tiny_vocabulary):
    with tiny_server("--max-logprobs", tiny_vocabulary) as server:
        reply = server.complete(prompt=PROMPT[:4], max_tokens=1, prompt_logprobs=tiny_vocabulary)
        alone = server.complete(prompt=PROMPT[:4], max_tokens=1, prompt_logprobs=0)
    first, *positions = reply["choices"][0]["prompt_logprobs"]
    assert first is None
    for entries in positions:
        ranked = sorted(entries.values(), key=lambda entry: entry["rank"])
        assert [entry["rank"] for entry in ranked] == list(range(1, tiny_vocabulary + 1))
        values = [entry["logprob"] for entry in ranked]
        assert values == sorted(values, reverse=True)
        assert sum(map(math.exp, values)) == pytest.approx(1, abs=1e-5)
    assert alone["choices"][0]["prompt_logprobs"][1:] == [
        {str(token): entries[str(token)]}
        for token, entries in zip(PROMPT[1:4], positions, strict=True)
    ]


def test_logprobs_are_null_unless_asked_for(tiny):
    assert tiny.complete(prompt=PROMPT)["choices"][0]["logprobs"] is None
    assert tiny.post("/v1/chat/completions", max_tokens=1, **CHAT)["choices"][0]["logprobs"] is None
