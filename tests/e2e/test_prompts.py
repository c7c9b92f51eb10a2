"""The forms that a prompt may take, its limits, and how usage counts it."""

import json

import pytest

CHAT = "/v1/chat/completions"
TEXTS = ["The play", "They painted the stage", "rain"]
GREEDY = {"temperature": 0, "ignore_eos": True, "return_token_ids": True}


def ids_of(server, text):
    return server.post("/tokenize", prompt=text)["tokens"]


@pytest.mark.parametrize("as_ids", [False, True])
def test_choices_are_numbered_by_prompt_then_sample(tiny, as_ids):
    ids = [ids_of(tiny, text) for text in TEXTS]
    reply = tiny.complete(prompt=ids if as_ids else TEXTS, n=2, max_tokens=5, **GREEDY)
    assert [choice["index"] for choice in reply["choices"]] == list(range(6))
    for index, choice in enumerate(reply["choices"]):
        (alone,) = tiny.complete(prompt=TEXTS[index // 2], max_tokens=5, **GREEDY)["choices"]
        assert choice["prompt_token_ids"] == ids[index // 2]
        assert choice["token_ids"] == alone["token_ids"]
    count = sum(map(len, ids))
    usage = {"prompt_tokens": count, "completion_tokens": 30, "total_tokens": count + 30}
    assert usage.items() <= reply["usage"].items()


def test_usage_counts_the_whole_blocks_cached_under_the_same_salt(tiny):
    def cached(salt):
        reply = tiny.complete(prompt=list(range(100, 150)), n=2, max_tokens=1, cache_salt=salt)
        return reply["usage"]["prompt_tokens_details"]["cached_tokens"]

    assert [cached("one"), cached("one"), cached("two")] == [0, 48, 0]


def test_a_completion_has_16_tokens_by_default_and_null_means_absent(tiny):
    nulls = dict.fromkeys(["model", "max_tokens", "n", "stop", "stream", "top_p", "suffix"])
    reply = tiny.complete(prompt="a", unknown_field=[1], **nulls, **GREEDY)
    assert reply["usage"]["completion_tokens"] == 16
    assert (reply["object"], reply["model"]) == ("text_completion", "tiny")


def test_a_chat_may_fill_the_context_by_default(tiny):
    reply = tiny.post(CHAT, messages=[{"role": "user", "content": "Go"}], **GREEDY)
    assert reply["usage"]["total_tokens"] == 4096
    assert reply["choices"][0]["finish_reason"] == "length"


def test_a_prompt_and_its_output_may_fill_the_context_exactly(tiny):
    assert tiny.complete(prompt=[10] * 4095, max_tokens=1)["usage"]["total_tokens"] == 4096


def test_max_tokens_is_a_ceiling_that_each_prompt_meets_by_its_own_room(tiny):
    reply = tiny.complete(prompt=[[10] * 4090, [10] * 4093], max_tokens=4096, **GREEDY)
    ends = [(len(choice["token_ids"]), choice["finish_reason"]) for choice in reply["choices"]]
    assert ends == [(6, "length"), (3, "length")]


def test_truncation_to_minus_one_keeps_the_context_less_one(tiny):
    reply = tiny.complete(prompt=[10] * 5000, truncate_prompt_tokens=-1, max_tokens=4000)
    assert (reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]) == (4095, 1)


def test_numbers_and_booleans_may_come_as_strings(tiny):
    fields = {"temperature": 0.7, "seed": 3, "max_tokens": 5, "n": 2, "echo": True}
    strings = {name: json.dumps(value) for name, value in fields.items()}
    expected = tiny.complete(prompt="a", **fields)["choices"]
    assert tiny.complete(prompt="a", **strings)["choices"] == expected


def test_prompt_logprobs_of_0_may_be_streamed(tiny):
    request = {"prompt": [10, 11], "prompt_logprobs": 0, "max_tokens": 2} | GREEDY
    first, _ = tiny.stream("/v1/completions", **request)
    (whole,) = tiny.complete(**request)["choices"]
    assert first["choices"][0]["prompt_logprobs"] == whole["prompt_logprobs"]


def test_a_changing_billing_line_does_not_defeat_the_prefix_cache(tiny):
    def usage(line):
        system = {"role": "system", "content": line + "Be brief and kind. " * 40}
        return tiny.post(CHAT, messages=[system], max_tokens=1, cache_salt="billing")["usage"]

    count = usage("")["prompt_tokens"]
    for code in ["1a2b", "9f8e7"]:
        again = usage(f"x-anthropic-billing-header: cc_version=2; cch={code};\n")
        assert again["prompt_tokens"] == count
        assert again["prompt_tokens_details"]["cached_tokens"] == (count - 1) // 16 * 16


def test_truncation_keeps_the_end_of_the_prompt(tiny):
    reply = tiny.complete(prompt=list(range(10, 30)), truncate_prompt_tokens=3, **GREEDY)
    assert reply["choices"][0]["prompt_token_ids"] == [27, 28, 29]


def test_text_parts_are_joined_by_newlines(tiny):
    parts = [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]
    reply = tiny.post(
        CHAT, messages=[{"role": "user", "content": parts}], max_completion_tokens=2, **GREEDY
    )
    rendered = "<|im_start|>user\none\ntwo<|im_end|>\n<|im_start|>assistant\n"
    assert reply["prompt_token_ids"] == ids_of(tiny, rendered)
    assert reply["usage"]["completion_tokens"] == 2


def test_a_template_sees_its_variables_and_may_refuse(tiny_server):
    template = "{{ word if word is defined else raise_exception('no word was given') }}"
    messages = [{"role": "user", "content": "Go"}]
    with tiny_server("--chat-template", template) as server:
        reply = server.post("/tokenize", messages=messages, chat_template_kwargs={"word": "rain"})
        assert reply["tokens"] == ids_of(server, "rain")
        refused = server.http.post(CHAT, json={"messages": messages})
    assert refused.status_code == 400
    assert "no word was given" in refused.json()["error"]["message"]


def test_a_client_may_name_its_request(tiny):
    assert tiny.complete(prompt="a", request_id="field")["id"] == "cmpl-field"
    headers = {"X-Request-Id": "header"}
    reply = tiny.http.post("/v1/completions", json={"prompt": "a"}, headers=headers)
    assert reply.json()["id"] == "cmpl-header"
