"""/v1/messages as Anthropic's SDK sees it, from a model that follows a script."""

import itertools

import anthropic
import pydantic
import pytest
from anthropic.types import Message, RawMessageStreamEvent
from weather_model import (
    ANSWER,
    ARGUMENTS,
    BROKEN_CALL,
    ONE_CALL,
    REASONED,
    THOUGHT,
    TWO_CALLS,
    WHOLE,
    Place,
    WeatherModel,
    named_events,
)

PATH = "/v1/messages"
KEY = "secret"
TOOLS = [
    {"name": "weather", "input_schema": Place.model_json_schema()},
    {"name": "time", "input_schema": {}},
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return WeatherModel(tmp_path_factory.mktemp("weather"))


@pytest.fixture(scope="module")
def server(model):
    with model.serve("--api-key", KEY, "--max-body-bytes", 100_000) as server:
        yield server


@pytest.fixture(scope="module")
def client(server):
    with anthropic.Anthropic(base_url=server.url, api_key=KEY, max_retries=0) as client:
        yield client


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def ask(request, server, client):
    """Gives the final message, which must satisfy the SDK's own types."""

    def ask(messages, **fields):
        arguments = {"model": server.model, "max_tokens": 200, "messages": messages} | fields
        if request.param:
            with client.messages.stream(**arguments) as stream:
                return stream.get_final_message()
        return Message.model_validate(client.messages.create(**arguments).to_dict())

    return ask


def user(content):
    return [{"role": "user", "content": content}]


def result(call, content):
    return {"type": "tool_result", "tool_use_id": call.id, "content": content}


def test_a_tool_loop_runs_to_its_answer(model, ask):
    history = user(model.cue(TWO_CALLS))
    fields = {"thinking": {"type": "enabled", "budget_tokens": 1024}, "max_tokens": 1100}
    first = ask(history, tools=TOOLS, **fields)
    thought, text, weather, time = first.content
    assert (thought.thinking, text.text.strip()) == (THOUGHT, "Let me look.")
    assert thought.signature
    assert [(c.name, c.input) for c in (weather, time)] == [("weather", ARGUMENTS), ("time", {})]
    assert first.stop_reason == "tool_use"

    history += [{"role": "assistant", "content": first.content}]
    history += user([result(weather, "Wet"), result(time, model.cue(ANSWER))])
    last = ask(history, tools=TOOLS, **fields)
    assert ([block.text for block in last.content], last.stop_reason) == ([ANSWER], "end_turn")


def test_the_sdks_tool_runner_gets_its_answer(model, server, client):
    cities = []

    @anthropic.beta_tool
    def weather(city: str) -> str:
        """Looks at the sky."""
        cities.append(city)
        return model.cue(ANSWER)

    runner = client.beta.messages.tool_runner(
        model=server.model,
        max_tokens=200,
        messages=user(model.cue(ONE_CALL)),
        tools=[weather],
        stream=True,
    )
    assert (runner.until_done().content[0].text, cities) == (ANSWER, ["Oslo"])


def test_events_have_the_sdks_types_and_come_in_order(model, server):
    events = named_events(
        server, PATH, messages=user(model.cue(TWO_CALLS)), tools=TOOLS, max_tokens=200
    )
    adapter = pydantic.TypeAdapter(RawMessageStreamEvent)
    for event in events:
        adapter.validate_python(event)

    def block(index, *deltas):
        return [(name, index) for name in ["content_block_start", *deltas, "content_block_stop"]]

    steps = [(e.get("delta", {}).get("type", e["type"]), e.get("index")) for e in events]
    assert [step for step, _ in itertools.groupby(steps)] == [
        ("message_start", None),
        *block(0, "thinking_delta", "signature_delta"),
        *block(1, "text_delta"),
        *block(2, "input_json_delta"),
        *block(3, "input_json_delta"),
        ("message_delta", None),
        ("message_stop", None),
    ]


def test_input_tokens_leave_out_the_cached_ones(model, ask):
    ask(user(model.cue(REASONED)))
    usage = ask(user(model.cue(REASONED))).usage
    num_input = model.start_of(REASONED)
    assert usage.cache_read_input_tokens == (num_input - 1) // 16 * 16 > 0
    assert usage.input_tokens + usage.cache_read_input_tokens == num_input
    assert usage.output_tokens == len(model.encode(REASONED)) + 1
    assert usage.output_tokens_details.thinking_tokens == len(model.encode(f"\n{THOUGHT}\n"))


def test_count_tokens_counts_the_prompt_with_late_system_text_at_the_front(model, server, client):
    messages = [*user("Hi"), {"role": "system", "content": "Be kind."}]
    counted = client.messages.count_tokens(
        model=server.model, system="Be brief.", messages=messages, extra_body=WHOLE
    )
    assert counted.input_tokens == len(model.encode("system: Be brief.\n\nBe kind.user: Hi"))


def test_a_stop_sequence_is_named(model, ask):
    reply = ask(user(model.cue(ANSWER)), stop_sequences=["Take"])
    assert (reply.stop_reason, reply.stop_sequence) == ("stop_sequence", "Take")
    assert reply.content[0].text == ANSWER[: ANSWER.index("Take")]
    assert [b.text for b in ask(user(model.cue(ANSWER)), stop_sequences=["Rain"]).content] == [""]


def test_tool_choice_forces_forbids_and_limits_calls(model, ask):
    schema = {"type": "object", "properties": {}, "additionalProperties": False}
    tools = [TOOLS[0], {"name": "time", "input_schema": schema, "strict": True}]

    def calls(script, tools, **choice):
        reply = ask(user(model.cue(script)), tools=tools, tool_choice=choice)
        names = [block.name for block in reply.content if block.type == "tool_use"]
        assert (reply.stop_reason == "tool_use") == bool(names)
        return names

    assert calls(ONE_CALL, tools, type="tool", name="time") == ["time"]
    assert calls(ANSWER, tools[1:], type="any", disable_parallel_tool_use=True) == ["time"]
    assert calls(TWO_CALLS, TOOLS, type="auto", disable_parallel_tool_use=True) == ["weather"]
    assert calls(ONE_CALL, tools, type="none") == []


def test_the_sdk_parses_structured_output_that_the_model_would_not_write(model, server, client):
    class Verdict(pydantic.BaseModel):
        is_wet: bool

    arguments = {"model": server.model, "max_tokens": 200, "messages": user(model.cue(REASONED))}
    with client.messages.stream(**arguments, output_format=Verdict) as stream:
        assert isinstance(stream.get_final_message().parsed_output, Verdict)


def test_a_broken_call_breaks_no_stream_and_is_not_offered_for_use(model, ask):
    reply = ask(user(model.cue(BROKEN_CALL)), tools=TOOLS)
    assert ([block.type for block in reply.content], reply.stop_reason) == (
        ["tool_use"],
        "end_turn",
    )


def test_a_message_cut_at_any_token_is_accepted_as_history(model, server, ask):
    for limit in range(1, len(model.encode(TWO_CALLS)) + 1):
        cut = ask(user(model.cue(TWO_CALLS)), tools=TOOLS, max_tokens=limit)
        assert (cut.stop_reason, cut.usage.output_tokens) == ("max_tokens", limit)
        reply = {"role": "assistant", "content": [block.to_dict() for block in cut.content]}
        results = [result(block, "Wet") for block in cut.content if block.type == "tool_use"]
        for rest in ([], user(results or "Go on")):
            server.post(PATH, messages=[*user("Hi"), reply, *rest], max_tokens=1, **WHOLE)


def test_a_limit_above_the_context_is_only_a_ceiling(model, ask):
    assert ask(user(model.cue(ANSWER)), max_tokens=16384).content[0].text == ANSWER


def test_an_overflow_has_the_words_that_clients_look_for(model, ask):
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        ask(user(model.cue(ANSWER) * 20))


def test_a_failure_after_the_first_token_raises(model, ask):
    with pytest.raises(anthropic.APIStatusError, match="could not be finished") as failure:
        ask(
            user("Hi</think>"),
            output_config={"format": {"type": "json_schema", "schema": {"type": "object"}}},
            extra_body={"allowed_token_ids": model.encode("{")},
        )
    assert failure.value.body["error"]["type"] == "api_error"


@pytest.mark.parametrize("path", [PATH, f"{PATH}/count_tokens"])
def test_every_layer_refuses_in_anthropics_form(server, path):
    body = {"messages": user("Hi"), "max_tokens": 1}
    post = server.http.post
    for reply, status, kind in [
        (post(path, content="{"), 400, "invalid_request_error"),
        (
            post(path, json=body, headers={"Authorization": "Bearer no"}),
            401,
            "authentication_error",
        ),
        (post(path, json=body | {"model": "other"}), 404, "not_found_error"),
        (server.http.get(path), 405, "invalid_request_error"),
        (post(path, content=" " * 100_001), 413, "request_too_large"),
    ]:
        error = {"type": kind, "message": reply.json()["error"]["message"]}
        assert (reply.status_code, reply.json()) == (status, {"type": "error", "error": error})


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"max_tokens": None}, "max_tokens"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"messages": [], "system": "Hi"}, "messages"),
        ({"stop_sequences": [""]}, "stop_sequences"),
        ({"thinking": {"type": "enabled", "budget_tokens": 1024}}, "thinking.budget_tokens"),
        ({"tools": [{"type": "web_search_20250305", "name": "a"}]}, "tools[0].type"),
        ({"tools": TOOLS, "tool_choice": {"type": "tool", "name": "a"}}, "tool_choice.name"),
        ({"mcp_servers": [{}]}, "mcp_servers"),
    ],
)
def test_a_refusal_names_its_field(server, fields, field):
    reply = server.http.post(PATH, json={"messages": user("Hi"), "max_tokens": 9} | fields)
    assert reply.status_code == 400
    assert reply.json()["error"]["message"].startswith(field + " ")
