"""Where a choice ends. Each test cuts one known output by the rule that it checks."""

import pytest
from harness import FIXTURES
from tokenizers import Tokenizer

TOKENIZER = Tokenizer.from_file(str(FIXTURES / "tokenizers" / "smollm2.json"))
PIECES = {id: TOKENIZER.decode([id]) for id in range(TOKENIZER.get_vocab_size())}
WORDS = [id for id, piece in PIECES.items() if len(piece) >= 3 and piece.isascii()]
END = TOKENIZER.token_to_id("</s>")
REQUEST = {
    "prompt": "The play",
    "seed": 1,
    "max_tokens": 30,
    "allowed_token_ids": WORDS,
    "return_token_ids": True,
}


@pytest.fixture(scope="module")
def server(ending_server):
    with ending_server() as server:
        yield server


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def ask(request, server):
    """Gives (text, number of tokens, finish_reason, stop_reason)."""

    def ask(**fields):
        body = REQUEST | fields
        chunks = (
            server.stream("/v1/completions", **body) if request.param else [server.complete(**body)]
        )
        parts = [chunk["choices"][0] for chunk in chunks]
        text = "".join(part["text"] for part in parts)
        count = sum(len(part["token_ids"]) for part in parts)
        return text, count, parts[-1]["finish_reason"], parts[-1]["stop_reason"]

    return ask


@pytest.fixture(scope="module")
def ids(server):
    return server.complete(**REQUEST)["choices"][0]["token_ids"]


def text_of(ids):
    return "".join(PIECES[id] for id in ids)


def cut(ids, stop, include=False):
    count = next(count for count in range(len(ids) + 1) if stop in text_of(ids[:count]))
    return text_of(ids).partition(stop)[0] + (stop if include else ""), count, "stop", stop


@pytest.mark.parametrize("include", [False, True])
def test_a_stop_string_matches_inside_and_across_tokens(ask, ids, include):
    for stop in [text_of(ids[9:10])[1:-1], text_of(ids[9:12])[1:-1], text_of(ids[:2])]:
        assert ask(stop=stop, include_stop_str_in_output=include) == cut(ids, stop, include)


def test_the_earliest_stop_string_in_the_text_wins(ask, ids):
    early, late = text_of(ids[3:6]), text_of(ids[20:23])
    assert ask(stop=["\0", late, early]) == cut(ids, early)


def test_text_that_only_begins_a_stop_string_is_released(ask, ids):
    stop = [text_of(ids[5:8]) + "\0", text_of(ids[-3:]) + "\0"]
    assert ask(stop=stop) == (text_of(ids), 30, "length", None)


def test_a_stop_string_in_the_last_token_beats_the_length(ask, ids):
    assert ask(stop=text_of(ids[-4:])) == (text_of(ids[:-4]), 30, "stop", text_of(ids[-4:]))


def test_a_stop_string_in_the_prompt_does_not_count(ask, ids):
    assert ask(stop="play" + text_of(ids[:2])) == (text_of(ids), 30, "length", None)


def test_a_stop_token_is_named(ask, ids):
    assert ask(stop_token_ids=[ids[9]])[1:] == (ids.index(ids[9]) + 1, "stop", ids[9])


def test_the_end_token_ends_a_choice_and_is_not_shown(ask):
    assert ask(allowed_token_ids=[END]) == ("", 1, "stop", None)


def test_ignore_eos_runs_to_the_length(ask):
    ending = {"allowed_token_ids": [END], "ignore_eos": True, "max_tokens": 2}
    assert ask(**ending) == ("", 2, "length", None)
    assert ask(skip_special_tokens=False, **ending) == ("</s>" * 2, 2, "length", None)


@pytest.mark.parametrize("skip", [True, False])
def test_a_special_token_that_is_a_stop_string_stops(ask, skip):
    ending = {"allowed_token_ids": [END], "ignore_eos": True, "skip_special_tokens": skip}
    assert ask(stop="</s>", **ending) == ("", 1, "stop", "</s>")
    assert ask(stop="</s>", include_stop_str_in_output=True, **ending) == (
        "</s>",
        1,
        "stop",
        "</s>",
    )
    assert ask(stop="</s>", min_tokens=2, **ending)[1:] == (3, "stop", "</s>")


def test_a_part_of_a_skipped_special_token_does_not_stop(ask):
    assert ask(allowed_token_ids=[END], ignore_eos=True, stop="</") == ("", 30, "length", None)


def test_min_tokens_holds_off_the_end_token(ask):
    eager = {"allowed_token_ids": [WORDS[0], END], "logit_bias": {END: 100}}
    assert ask(min_tokens=5, **eager) == (PIECES[WORDS[0]] * 5, 6, "stop", None)
