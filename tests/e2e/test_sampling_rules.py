"""`bad_words`, `thinking_token_budget`, `logprob_token_ids` and `--logprobs-mode`."""

import math

import pytest
from harness import Server, write_checkpoint
from scripted_model import ScriptedModel

PROMPT = [5, 9, 33, 12, 7]
NUM_TOKENS = 60  # Of write_checkpoint's tokenizer.
DRAW = {"prompt": PROMPT, "max_tokens": 1, "seed": 3, "logprobs": NUM_TOKENS}
SHAPED = DRAW | {"temperature": 0.5, "top_k": 5, "logit_bias": {7: 9}, "prompt_logprobs": 0}
THINKING = "<think>one two three four five six</think>seven"
WORDS = "the cat sat on the mat"


def serve_mode(folder, mode):
    return Server(folder, "--logprobs-mode", mode, "--max-logprobs", -1, "--threads", 1)


def values_of(choice):
    """By token, for the first token of the output."""
    top = choice["logprobs"]["top_logprobs"][0]
    return {int(name.removeprefix("token_id:")): value for name, value in top.items()}


def log_softmax(logits):
    total = math.log(sum(map(math.exp, logits.values())))
    return {token: logit - total for token, logit in logits.items()}


@pytest.fixture(scope="module")
def by_mode(tmp_path_factory):
    folder = write_checkpoint(tmp_path_factory.mktemp("checkpoint"))
    choices = {}
    for mode in ["raw_logprobs", "raw_logits", "processed_logprobs", "processed_logits"]:
        with serve_mode(folder, mode) as server:
            choices[mode] = [
                server.complete(**SHAPED | more, return_tokens_as_token_ids=True)["choices"][0]
                for more in [{}, {"logprobs": 3, "logprob_token_ids": [40, 7, 3]}]
            ]
    return choices


def test_raw_logits_are_the_logprobs_plus_a_constant(by_mode):
    logits, logprobs = (values_of(by_mode[mode][0]) for mode in ["raw_logits", "raw_logprobs"])
    assert len(logits) == NUM_TOKENS
    shifts = [logits[token] - logprobs[token] for token in logits]
    assert max(shifts) - min(shifts) < 1e-4
    assert min(shifts) > 1


def test_processed_values_follow_from_the_raw_logits(by_mode):
    logits = values_of(by_mode["raw_logits"][0])
    logits[7] += 9
    kept = {token: logits[token] / 0.5 for token in sorted(logits, key=logits.get)[-5:]}
    cut = dict.fromkeys(logits, -9999)
    assert values_of(by_mode["processed_logits"][0]) == pytest.approx(cut | kept, abs=1e-4)
    expected = cut | log_softmax(kept)
    assert values_of(by_mode["processed_logprobs"][0]) == pytest.approx(expected, abs=1e-4)


def test_the_mode_changes_no_token_and_processes_no_prompt(by_mode):
    assert len({choices[0]["text"] for choices in by_mode.values()}) == 1
    scores = {mode: choices[0]["prompt_logprobs"] for mode, choices in by_mode.items()}
    assert scores["processed_logprobs"] == scores["raw_logprobs"]
    assert scores["processed_logits"] == scores["raw_logits"] != scores["raw_logprobs"]


def test_listed_tokens_take_the_place_of_the_likeliest(by_mode):
    for whole, listed in by_mode.values():
        chosen = int(whole["logprobs"]["tokens"][0].removeprefix("token_id:"))
        assert values_of(listed) == {token: values_of(whole)[token] for token in [40, 7, 3, chosen]}


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    model = ScriptedModel(tmp_path_factory.mktemp("scripted"), [THINKING, WORDS])
    with Server(model.folder, "--reasoning-parser", "qwen3", "--threads", 1) as server:

        def answer(script, **fields):
            body = {"messages": model.messages(script), "temperature": 0, "return_token_ids": True}
            return server.post("/v1/chat/completions", **body | fields)["choices"][0]

        yield model, answer


def test_a_bad_word_loses_its_last_token_and_only_after_its_others(scripted):
    model, answer = scripted
    script = answer(WORDS)["token_ids"]
    assert script[:-1] == model.encode(WORDS)
    got = answer(WORDS, bad_words=["on the", "cat mat"])["token_ids"]
    place = len(model.encode("the cat sat on"))
    assert [at for at, token in enumerate(got) if token != script[at]] == [place]


@pytest.mark.parametrize("budget", [0, 3])
def test_reasoning_is_ended_at_its_budget(scripted, budget):
    model, answer = scripted
    choice = answer(THINKING, thinking_token_budget=budget)
    expected = model.encode(THINKING)[: 1 + budget] + model.encode("</think>")
    assert choice["token_ids"][: budget + 2] == expected
    assert (choice["message"]["reasoning"] or "") == model.tokenizer.decode(expected[1:-1])
    assert choice["message"]["content"].endswith("seven")


def test_reasoning_within_its_budget_is_left_alone(scripted):
    model, answer = scripted
    budget = len(model.encode("one two three four five six"))
    assert answer(THINKING, thinking_token_budget=budget) == answer(THINKING)
