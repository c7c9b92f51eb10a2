"""/v1/responses as OpenAI's SDK sees it, from a model that follows a script."""

import itertools
import json

import openai
import pydantic
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from weather_model import (
    ANSWER,
    ARGUMENTS,
    AS_JSON,
    BROKEN_CALL,
    ONE_CALL,
    OTHER_KINDS,
    REASONED,
    THOUGHT,
    TWO_CALLS,
    WHOLE,
    Place,
    WeatherModel,
    named_events,
)

PATH = "/v1/responses"
TOOLS = [
    {"type": "function", "name": "weather", "parameters": Place.model_json_schema()},
    {"type": "function", "name": "time"},
]
EVENT = pydantic.TypeAdapter(ResponseStreamEvent)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return WeatherModel(tmp_path_factory.mktemp("weather"))


@pytest.fixture(scope="module")
def server(model):
    with model.serve() as server:
        yield server


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def ask(request, server):
    """Gives the final response, which must satisfy the SDK's own types."""

    def ask(given, **fields):
        responses = server.openai.responses
        if not request.param:
            response = responses.create(model=server.model, input=given, **fields)
            return Response.model_validate(response.to_dict(warnings=False))
        with responses.stream(model=server.model, input=given, **fields) as stream:
            events = list(stream)
        response = events[-1].response
        assert events[-1].type == f"response.{response.status}"
        for index, item in enumerate(response.output):
            deltas = [e for e in events if e.type.endswith(".delta") and e.output_index == index]
            assert "".join(event.delta for event in deltas) == text_of(item)
        return response

    return ask


def text_of(item):
    if item.type in ("message", "reasoning"):
        return "".join(part.text for part in item.content)
    return item.arguments if item.type == "function_call" else item.input


def result(call, output):
    return {"type": "function_call_output", "call_id": call.call_id, "output": output}


def test_a_tool_loop_runs_to_its_answer(model, ask):
    history = [{"role": "user", "content": model.cue(TWO_CALLS)}]
    first = ask(history, tools=TOOLS)
    reasoning, message, weather, time = first.output
    assert (reasoning.type, text_of(reasoning)) == ("reasoning", THOUGHT)
    assert (message.role, text_of(message).strip()) == ("assistant", "Let me look.")
    assert (weather.name, json.loads(weather.arguments)) == ("weather", ARGUMENTS)
    assert (time.name, time.arguments) == ("time", "{}")
    assert weather.call_id != time.call_id
    assert {first.status, *(item.status for item in first.output)} == {"completed"}

    history += [*first.output, result(weather, "Wet"), result(time, model.cue(ANSWER))]
    assert ask(history, tools=TOOLS).output_text == ANSWER


def test_events_have_the_sdks_types_and_come_in_order(model, server):
    events = named_events(server, PATH, input=model.cue(TWO_CALLS), tools=TOOLS)
    for event in events:
        EVENT.validate_python(event)
    assert [event["sequence_number"] for event in events] == list(range(len(events)))

    def item(*inside):
        return ["output_item.added", *inside, "output_item.done"]

    def part(name):
        return item("content_part.added", f"{name}.delta", f"{name}.done", "content_part.done")

    calls = 2 * item("function_call_arguments.delta", "function_call_arguments.done")
    middle = part("reasoning_text") + part("output_text") + calls
    names = [name for name, _ in itertools.groupby(event["type"] for event in events)]
    assert names == [f"response.{n}" for n in ["created", "in_progress", *middle, "completed"]]
    done = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert done == events[-1]["response"]["output"]


def test_usage_counts_reasoning_and_cached_tokens(model, ask):
    ask(model.cue(REASONED))
    usage = ask(model.cue(REASONED)).usage
    num_input, num_output = model.start_of(REASONED), len(model.encode(REASONED)) + 1
    assert (usage.input_tokens, usage.output_tokens) == (num_input, num_output)
    assert usage.total_tokens == num_input + num_output
    assert usage.input_tokens_details.cached_tokens == (num_input - 1) // 16 * 16 > 0
    assert usage.output_tokens_details.reasoning_tokens == len(model.encode(f"\n{THOUGHT}\n"))


def test_settings_are_sent_back(model, ask):
    settings = {"instructions": "Be brief.", "metadata": {"a": "b"}, "temperature": 0.7}
    settings |= {"tools": TOOLS, "tool_choice": "none", "max_output_tokens": 50}
    reply = ask(model.cue(ANSWER), **settings).to_dict()
    assert {name: reply[name] for name in settings} == settings


def test_logprobs_are_those_of_the_messages_tokens(model, server, ask):
    fields = {"include": ["message.output_text.logprobs"], "top_logprobs": 2}
    logprobs = ask(model.cue(REASONED), **fields).output[1].content[0].logprobs
    assert b"".join(bytes(entry.bytes) for entry in logprobs).decode() == ANSWER
    assert all([top.token for top in e.top_logprobs][:1] == [e.token] for e in logprobs)
    assert {len(entry.top_logprobs) for entry in logprobs} == {2}
    events = named_events(server, PATH, input=model.cue(REASONED), **fields)
    deltas = [event for event in events if event["type"] == "response.output_text.delta"]
    assert [entry for e in deltas for entry in e["logprobs"]] == [e.to_dict() for e in logprobs]


def test_the_sdk_parses_structured_output_that_the_model_would_not_write(model, server):
    class Verdict(pydantic.BaseModel):
        is_wet: bool

    arguments = {"model": server.model, "input": model.cue(REASONED), "text_format": Verdict}
    assert isinstance(server.openai.responses.parse(**arguments).output_parsed, Verdict)
    with server.openai.responses.stream(**arguments) as stream:
        assert isinstance(stream.get_final_response().output_parsed, Verdict)


def test_a_named_tool_is_called_in_place_of_the_scripts(model, ask):
    schema = {"type": "object", "properties": {}, "additionalProperties": False}
    tools = [TOOLS[0], TOOLS[1] | {"parameters": schema, "strict": True}]
    reply = ask(model.cue(ONE_CALL), tools=tools, tool_choice={"type": "function", "name": "time"})
    assert [(item.name, json.loads(item.arguments)) for item in reply.output[1:]] == [("time", {})]


def test_custom_tools_and_namespaces_come_back_as_they_were_offered(model, ask):
    space = {"type": "namespace", "name": "sky", "description": "", "tools": TOOLS}
    tools = [{"type": "custom", "name": "shell"}, space]
    shell, weather = ask(model.cue(OTHER_KINDS), tools=tools).output
    assert (shell.type, shell.name, shell.input) == ("custom_tool_call", "shell", "ls\n")
    assert (weather.namespace, weather.name, weather.arguments) == ("sky", "weather", AS_JSON)


def test_a_call_whose_arguments_do_not_parse_is_incomplete(model, ask):
    (broken,) = ask(model.cue(BROKEN_CALL), tools=TOOLS).output
    assert (broken.type, broken.status) == ("function_call", "incomplete")


def test_a_response_cut_at_any_token_is_incomplete_and_is_accepted_as_history(model, server):
    for limit in range(1, len(model.encode(TWO_CALLS)) + 1):
        body = {"input": model.cue(TWO_CALLS), "tools": TOOLS, "max_output_tokens": limit}
        cut = Response.model_validate(named_events(server, PATH, **body)[-1]["response"])
        assert (cut.status, cut.incomplete_details.reason) == ("incomplete", "max_output_tokens")
        statuses = [item.status for item in cut.output]
        assert statuses == ["completed"] * (len(statuses) - 1) + ["incomplete"]
        history = [{"role": "user", "content": "Hi"}, *(item.to_dict() for item in cut.output)]
        calls = [result(item, "Wet") for item in cut.output if item.type == "function_call"]
        for rest in (calls, [*calls, {"role": "user", "content": "Go on"}]):
            server.post(PATH, input=history + rest, tools=TOOLS, max_output_tokens=1, **WHOLE)


def test_an_overflow_is_named_and_truncation_avoids_it(model, server, ask):
    text = model.cue(ANSWER) * 20
    with pytest.raises(openai.BadRequestError, match="context_length_exceeded") as refusal:
        ask(text)
    assert refusal.value.param == "input"
    context = server.get("/v1/models")["data"][0]["max_model_len"]
    for limit, room in [(20, 20), (None, context // 4), (context, context // 2)]:
        usage = ask(text, truncation="auto", max_output_tokens=limit).usage
        assert usage.input_tokens == context - room
    with pytest.raises(openai.BadRequestError, match="but max_output_tokens is 99999"):
        ask("Hi", max_output_tokens=99999)


def test_a_failure_in_mid_stream_raises_and_ends_as_failed(model, server):
    body = {"input": "Hi</think>", "text": {"format": {"type": "json_object"}}}
    dead_end = {"allowed_token_ids": model.encode("{")}
    events = named_events(server, PATH, **body, **dead_end)
    assert [EVENT.validate_python(e).type for e in events[-2:]] == ["error", "response.failed"]
    assert [item["status"] for item in events[-1]["response"]["output"]] == ["incomplete"]
    for stream in (True, False):
        with pytest.raises(openai.APIError, match="could not be finished"):
            list(server.openai.responses.create(**body, stream=stream, extra_body=dead_end))


def test_nothing_is_stored(model, server):
    responses = server.openai.responses
    name = responses.create(input=model.cue(ANSWER), store=True).id
    for use, field in [
        (responses.retrieve, "response_id"),
        (responses.cancel, "response_id"),
        (lambda id: responses.create(input="Hi", previous_response_id=id), "previous_response_id"),
    ]:
        with pytest.raises(openai.NotFoundError, match=name) as refusal:
            use(name)
        assert refusal.value.param == field


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"input": None}, "input"),
        ({"input": []}, "input"),
        ({"background": True}, "background"),
        ({"conversation": "a"}, "conversation"),
        ({"n": 2}, "n"),
        ({"max_output_tokens": 0}, "max_output_tokens"),
        ({"top_logprobs": 21}, "top_logprobs"),
        ({"logprob_token_ids": [5]}, "logprob_token_ids"),
        ({"tools": [{"type": "file_search"}]}, "tools[0].type"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tools": TOOLS, "tool_choice": {"type": "function", "name": "a"}}, "tool_choice.name"),
        ({"text": {"format": {"type": "json_schema"}}}, "text.format.schema"),
    ],
)
def test_a_refusal_names_its_field(server, fields, field):
    reply = server.http.post(PATH, json={"input": "Hi"} | fields)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, field)
    assert field in reply.json()["error"]["message"]
