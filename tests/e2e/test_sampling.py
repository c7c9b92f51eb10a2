"""The sampling fields, against arithmetic on the model's raw logprobs."""

import json
import math
import shutil
from collections import Counter

import pytest
from harness import Server

PROMPT = [10, 11, 12]
TOKENS = [40, 41, 42, 43]
DRAWS = 1024


def raw_logprobs(server, prompt):
    """Of each of TOKENS, were it to come next."""
    prompts = [[*prompt, token] for token in TOKENS]
    reply = server.complete(prompt=prompts, echo=True, logprobs=0, max_tokens=0)
    values = [choice["logprobs"]["token_logprobs"][-1] for choice in reply["choices"]]
    return dict(zip(TOKENS, values, strict=True))


def generate(server, **fields):
    request = {"prompt": PROMPT, "allowed_token_ids": TOKENS, "return_token_ids": True} | fields
    return [choice["token_ids"] for choice in server.complete(**request)["choices"]]


@pytest.mark.parametrize(
    ("fields", "weights"),
    [
        ({}, [4, 3, 2, 1]),
        ({"top_k": -1}, [4, 3, 2, 1]),
        ({"temperature": 0}, [1, 0, 0, 0]),
        ({"temperature": 0.5}, [16, 9, 4, 1]),
        ({"temperature": 2}, [2, 3**0.5, 2**0.5, 1]),
        ({"top_k": 2}, [4, 3, 0, 0]),
        ({"top_p": 0.75}, [4, 3, 2, 0]),
        ({"top_p": 0.01}, [1, 0, 0, 0]),
        ({"min_p": 0.4}, [4, 3, 2, 0]),
        # Each of these keeps another set of tokens if its two fields apply in the other order.
        ({"temperature": 0.5, "min_p": 0.4}, [16, 9, 0, 0]),
        ({"temperature": 0.5, "top_p": 0.75}, [16, 9, 0, 0]),
        ({"top_k": 3, "top_p": 0.75}, [4, 3, 0, 0]),
        ({"min_p": 0.4, "top_p": 0.75}, [4, 3, 0, 0]),
    ],
    ids=str,
)
def test_draws_follow_the_distribution(tiny, fields, weights):
    # The bias makes the four tokens' probabilities 0.4, 0.3, 0.2 and 0.1.
    raw = raw_logprobs(tiny, PROMPT)
    bias = {token: math.log(4 - rank) - raw[token] for rank, token in enumerate(TOKENS)}
    draws = generate(tiny, n=DRAWS, seed=1, max_tokens=1, logit_bias=bias, **fields)
    counts = Counter(token for (token,) in draws)
    assert counts.keys() <= set(TOKENS)
    for token, weight in zip(TOKENS, weights, strict=True):
        share = weight / sum(weights)
        assert abs(counts[token] - DRAWS * share) <= 4 * math.sqrt(DRAWS * share * (1 - share))


@pytest.mark.parametrize(("presence", "frequency"), [(0, 0), (2, 0), (0, 0.7), (1.5, -0.2)])
def test_presence_and_frequency_penalties_count_only_generated_tokens(tiny, presence, frequency):
    prompt = [40, 40, 41]
    bias = {40: 3, 41: 2, 42: 1.5, 43: 0}
    expected = []
    for _ in range(12):
        scores = raw_logprobs(tiny, prompt + expected)
        for token in TOKENS:
            count = expected.count(token)
            scores[token] += bias[token] - presence * (count > 0) - frequency * count
        expected.append(max(TOKENS, key=scores.get))
    penalties = {"presence_penalty": presence, "frequency_penalty": frequency}
    request = {"prompt": prompt, "temperature": 0, "max_tokens": 12, "logit_bias": bias}
    assert generate(tiny, **request, **penalties) == [expected]


@pytest.mark.parametrize(
    "biases", [[100, 80, 60, 20], [-30, -40, -50, -90]], ids=["divides", "multiplies"]
)
def test_the_repetition_penalty_counts_the_prompt_too(tiny, biases):
    # The biases dwarf the model's logits. Token 40 starts out penalised to 50 or -60: third place.
    request = {"prompt": [40], "temperature": 0, "max_tokens": 4, "repetition_penalty": 2}
    bias = dict(zip(TOKENS, biases, strict=True))
    assert generate(tiny, logit_bias=bias, **request) == [[41, 42, 40, 40]]


def test_a_bias_beyond_100_counts_as_100(tiny):
    def draws(*biases):
        bias = dict(zip(TOKENS, biases, strict=True))
        return generate(tiny, n=32, seed=1, max_tokens=1, logit_bias=bias)

    assert draws(1000, 101, 100, -1000) == draws(100, 100, 100, -100)


def test_choice_i_draws_with_the_seed_plus_i(tiny):
    assert generate(tiny, n=3, seed=0) == [generate(tiny, seed=seed)[0] for seed in [0, 1, 2]]
    assert generate(tiny, n=4, seed=-2)[2:] == generate(tiny, n=2, seed=0)


@pytest.mark.parametrize("seed", [None, -1])
def test_requests_without_a_seed_differ(tiny, seed):
    assert generate(tiny, max_tokens=100, seed=seed) != generate(tiny, max_tokens=100, seed=seed)


def test_logprobs_of_minus_one_list_the_vocabulary_where_the_limit_allows(
    tiny_server, tiny_vocabulary
):
    request = {"messages": [{"role": "user", "content": "Go"}], "max_tokens": 1, "logprobs": True}
    with tiny_server("--max-logprobs", -1) as server:
        reply = server.post("/v1/chat/completions", top_logprobs=-1, prompt_logprobs=-1, **request)
    assert len(reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]) == tiny_vocabulary
    assert len(reply["prompt_logprobs"][1]) == tiny_vocabulary


def test_the_seed_flag_repeats_a_run(tiny_server):
    with tiny_server("--seed", 5) as first, tiny_server("--seed", 5) as second:
        assert generate(first) == generate(second)


@pytest.mark.parametrize(("source", "default"), [("auto", {"top_k": 1}), ("vllm", {})])
def test_defaults_come_from_the_generation_config(tiny, tiny_model, tmp_path, source, default):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    (folder / "generation_config.json").write_text(json.dumps({"do_sample": True, "top_k": 1}))
    with Server(folder, "--load-format", "dummy", "--generation-config", source) as server:
        assert generate(server, seed=1) == generate(tiny, seed=1, **default)
        assert generate(server, seed=1, top_k=3) == generate(tiny, seed=1, top_k=3)


def test_penalties_and_special_tokens_default_to_the_generation_config(tiny, tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    penalties = {"presence_penalty": -2, "frequency_penalty": -0.5}
    config = penalties | {"skip_special_tokens": False}
    (folder / "generation_config.json").write_text(json.dumps(config))
    special = {"prompt": PROMPT, "max_tokens": 1}
    special["allowed_token_ids"] = tiny.post("/tokenize", prompt="<unk>")["tokens"]
    request = {"seed": 1, "n": 8}
    with Server(folder, "--load-format", "dummy") as server:
        assert generate(server, **request) == generate(tiny, **request, **penalties)
        assert generate(server, **request) != generate(tiny, **request)
        assert generate(server, **request, **dict.fromkeys(penalties, 0)) == generate(
            tiny, **request
        )
        assert server.complete(**special)["choices"][0]["text"] == "<unk>"
        assert server.complete(**special, skip_special_tokens=True)["choices"][0]["text"] == ""
        (thrice,) = server.complete(**special | {"max_tokens": 3, "logprobs": 0})["choices"]
        assert thrice["logprobs"]["text_offset"] == [0, len("<unk>"), 2 * len("<unk>")]


@pytest.mark.parametrize(("is_named", "lengths"), [(False, [5, 9, 16]), (True, [5, 5, 5])])
def test_max_new_tokens_is_a_chats_default_and_in_a_named_folder_a_ceiling(
    tiny_model, tmp_path, is_named, lengths
):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    (folder / "generation_config.json").write_text(json.dumps({"max_new_tokens": 5}))
    chat = {"messages": [{"role": "user", "content": "Go"}], "ignore_eos": True}
    source = folder if is_named else "auto"
    with Server(folder, "--load-format", "dummy", "--generation-config", source) as server:
        replies = [server.post("/v1/chat/completions", max_tokens=cap, **chat) for cap in [None, 9]]
        replies.append(server.complete(prompt="a", ignore_eos=True))
    assert [reply["usage"]["completion_tokens"] for reply in replies] == lengths
