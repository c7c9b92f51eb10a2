"""Structured output from a model with random weights: only the masks make its text valid."""

import datetime
import ipaddress
import json
import re
import runpy
import typing
import uuid
from concurrent.futures import ThreadPoolExecutor, as_completed

import pydantic
import pytest
from harness import FIXTURES
from jsonschema import Draft202012Validator, FormatChecker

BOUNDED = runpy.run_path(FIXTURES / "schemas" / "bounded.py")["BOUNDED"]
LISTS = {"type": "array", "items": BOUNDED["optional properties"][0], "minItems": 3, "maxItems": 4}


@pytest.fixture(scope="module")
def server(ending_server):
    with ending_server("--threads", 1) as server:
        yield server


def choices(server, constraint, **fields):
    defaults = {"prompt": "Data:", "max_tokens": 1000, "temperature": 1, "seed": 0}
    return server.complete(structured_outputs=constraint, **defaults | fields)["choices"]


def endings(server, constraint, **fields):
    return {(each["text"], each["finish_reason"]) for each in choices(server, constraint, **fields)}


def token_of(server, text):
    (token,) = server.post("/tokenize", prompt=text)["tokens"]
    return token


def test_samples_at_temperature_1_finish_and_validate(server):
    reasons = []
    for index, (schema, _) in enumerate(BOUNDED.values()):
        validator = Draft202012Validator(schema, format_checker=FormatChecker())
        for choice in choices(server, {"json": schema}, n=18, seed=100 * index):
            reasons.append(choice["finish_reason"])
            if choice["finish_reason"] == "stop":
                validator.validate(json.loads(choice["text"]))
    assert len(BOUNDED) >= 20
    assert len(reasons) >= 500
    assert reasons.count("stop") >= 0.95 * len(reasons)


def test_the_sdk_parses_a_pydantic_model_with_formats(server):
    class Event(pydantic.BaseModel):
        id: uuid.UUID
        key: pydantic.UUID4
        day: datetime.date
        hour: datetime.time
        start: datetime.datetime
        length: datetime.timedelta
        host: ipaddress.IPv6Address
        page: pydantic.AnyUrl
        days: set[typing.Literal["mon", "tue", "wed"]]

    reply = server.openai.chat.completions.parse(
        model=server.model,
        messages=[{"role": "user", "content": "When?"}],
        response_format=Event,
        n=16,
        seed=0,
    )
    assert len({choice.message.parsed.id for choice in reply.choices}) == 16


def test_json_object_gives_an_object(server):
    closers = {token_of(server, text): 4 for text in '"}]'}
    reply = server.complete(
        prompt="Data:",
        response_format={"type": "json_object"},
        logit_bias=closers,
        max_tokens=1000,
        n=16,
        seed=0,
    )
    assert all(isinstance(json.loads(choice["text"]), dict) for choice in reply["choices"])


@pytest.mark.parametrize("pattern", [r"\w{3}@(ab|c)+\.\d{2}", r"[α-ω]{2}\s[^a-z]{3}😀", r"\S\W\D."])
def test_samples_match_their_regex(server, pattern):
    for text, reason in endings(server, {"regex": pattern}, n=16):
        assert reason == "stop"
        assert re.fullmatch(pattern, text)


def test_each_choice_has_its_own_state(server):
    options = ["yes", "no", "日本"]
    assert endings(server, {"choice": options}, n=32) == {(text, "stop") for text in options}
    together = [choice["text"] for choice in choices(server, {"json": LISTS}, n=3)]
    assert together == [choices(server, {"json": LISTS}, seed=seed)[0]["text"] for seed in range(3)]


def test_preemption_changes_no_token(server, ending_server):
    flags = ["--num-gpu-blocks-override", 20, "--admission-policy", "optimistic", "--threads", 1]
    with ending_server(*flags, "--max-model-len", 320) as cramped:
        fields = {"n": 8, "max_tokens": 300}
        assert endings(cramped, {"json": LISTS}, **fields) == endings(
            server, {"json": LISTS}, **fields
        )
        assert cramped.metrics()("vllm:num_preemptions_total") > 0


def test_masks_hold_with_tensor_parallelism(ending_server):
    with ending_server("--tensor-parallel-size", 2, "--threads", 2) as server:
        for text, _ in endings(server, {"json": LISTS}, n=4):
            Draft202012Validator(LISTS).validate(json.loads(text))
        assert endings(server, {"choice": ["ab"]}, ignore_eos=True) == {("ab", "stop")}


def test_min_tokens_holds_while_the_text_can_go_on(server):
    stop = token_of(server, "!")
    fields = {"min_tokens": 5, "stop_token_ids": [stop], "logit_bias": {stop: 100}}
    assert endings(server, {"regex": "~+"}, **fields) == {("~" * 5, "stop")}
    assert endings(server, {"regex": "~{2}"}, **fields) == {("~~", "stop")}


def test_ignore_eos_runs_until_nothing_can_follow(server):
    assert len(endings(server, {"regex": "~{1,6}"}, n=16)) > 1
    assert endings(server, {"regex": "~{1,6}"}, ignore_eos=True, n=16) == {("~" * 6, "stop")}


def test_a_stop_token_ends_only_a_complete_text(server):
    stop = token_of(server, "!")
    (choice,) = choices(server, {"regex": "~{3,9}"}, stop_token_ids=[stop], logit_bias={stop: 100})
    assert (choice["text"], choice["stop_reason"]) == ("~~~", stop)


def test_a_dead_end_is_an_error_of_only_its_own_choice(server):
    allowed = [token_of(server, text) for text in "~^"]
    body = {"prompt": "Data:", "allowed_token_ids": allowed, "seed": 0, "n": 16}
    body["structured_outputs"] = {"choice": ["~!", "^^"]}
    *chunks, last = server.stream("/v1/completions", stream_options={"include_usage": True}, **body)
    found = [("", None)] * 16
    for part in (chunk["choices"][0] for chunk in chunks):
        found[part["index"]] = (found[part["index"]][0] + part["text"], part["finish_reason"])
    assert set(found) == {("~", "error"), ("^^", "stop")}
    assert "no token can continue the text" in last["error"]["message"]
    reply = server.http.post("/v1/completions", json=body | {"structured_outputs": {"regex": "!"}})
    assert (reply.status_code, reply.json()) == (500, last)
    assert server.wait_until_idle()("vllm:corrupted_requests_total") == 0


def test_an_unsupported_keyword_is_named(server):
    schema = {"name": "tags", "schema": {"type": "array", "contains": {"const": 1}}}
    body = {"prompt": "Data:", "response_format": {"type": "json_schema", "json_schema": schema}}
    reply = server.http.post("/v1/completions", json=body)
    assert reply.status_code == 400
    assert reply.json()["error"]["param"] == "response_format.json_schema.schema"
    assert '"contains"' in reply.json()["error"]["message"]


def test_an_optional_property_that_cannot_be_enforced_is_never_written_and_the_log_says_so(server):
    properties = {"twice": {"type": "string", "pattern": r"(.)\1"}, "on": {"type": "boolean"}}
    found = endings(server, {"json": {"type": "object", "properties": properties}}, n=32)
    assert {name for text, _ in found for name in json.loads(text)} == {"on"}
    server.wait_for_log("never written: a backreference is not supported")
    assert '"#/properties/twice/pattern"' in server.log


def test_slow_grammars_hold_up_no_other_request(server):
    choices(server, {"regex": "a"})
    slow = {"prompt": "Data:", "structured_outputs": {"regex": ".*a.{40}"}}
    with ThreadPoolExecutor(4) as pool:
        refusals = [pool.submit(server.http.post, "/v1/completions", json=slow) for _ in range(4)]
        next(as_completed(refusals))
        assert endings(server, {"regex": "~quick"}) == {("~quick", "stop")}
        assert not all(refusal.done() for refusal in refusals)
    for refusal in refusals:
        assert refusal.result().status_code == 400
        assert "limit of 2000000" in refusal.result().text
