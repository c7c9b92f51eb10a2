"""Tool calls and reasoning as the official SDK sees them, from a model that follows a script."""

import json

import jsonschema
import openai
import pydantic
import pytest
from harness import Server
from scripted_model import ScriptedModel

OSLO = '{"city": "Oslo ☔"}'
HERMES = (
    f'Let me look.\n<tool_call>\n{{"name": "weather", "arguments": {OSLO}}}\n</tool_call>\n'
    '<tool_call>\n{"name": "time", "arguments": {}}\n</tool_call>'
)
LLAMA = f'{{"name": "weather", "parameters": {OSLO}}}'
TAGGED_LLAMA = "Let me look.<|python_tag|>" + LLAMA
FORCED = f'{{"name": "weather", "arguments": {OSLO}}}'
ANSWER = '{"name": "Ada"}'
THOUGHT = "<think>\nHm, <tool_call>?\n</think>\n\n"
UNOPENED = "Hm.\n</think>\n\nRain."
SCRIPTS = [HERMES, LLAMA, TAGGED_LLAMA, FORCED, ANSWER, UNOPENED, THOUGHT + HERMES]
OWN = f"<tool_call>\n{FORCED}\n</tool_call>"
DEMANDED = f"<think>Hm.</think>{OWN}"
REACT = "<think>Observation: wet</think>Rain. Observation: none"
UNCLOSED = f"<think>\nHm.\n<tool_call>\n{FORCED}\n</tool_call>"
AFTER_TEXT = f"Sure, let me check.\n{LLAMA}"
FENCED = f"Sure, let me check.\n```json\n{LLAMA}\n```"
RAW_LINE = '<tool_call>{"name": "weather", "arguments": {"city": "Os\nlo"}}</tool_call>'
UNQUOTED = '<tool_call>{"name": "weather", "arguments": {"city": Oslo}}</tool_call>'
SCRIPTS += [DEMANDED, UNCLOSED, AFTER_TEXT, FENCED, RAW_LINE, UNQUOTED, OWN, REACT]


class Weather(pydantic.BaseModel):
    city: str


def tool(name, **function):
    return {"type": "function", "function": {"name": name, **function}}


TOOLS = [tool("weather", parameters=Weather.model_json_schema()), tool("time")]
BOTH_CALLS = [("weather", OSLO), ("time", "{}")]
AUTO = ["--threads", 1, "--enable-auto-tool-choice", "--tool-call-parser"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return ScriptedModel(tmp_path_factory.mktemp("scripted"), SCRIPTS)


@pytest.fixture(scope="module")
def qwen(model):
    with Server(model.folder, *AUTO, "hermes", "--reasoning-parser", "qwen3") as server:
        yield server


@pytest.fixture(scope="module")
def llama(model):
    with Server(model.folder, *AUTO, "llama3_json") as server:
        yield server


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def ask(request):
    """Gives each choice's (reasoning, content, calls, finish_reason)."""

    def ask(server, messages, n=2, **fields):
        chat = server.openai.chat.completions
        arguments = {"model": server.model, "messages": messages, "n": n, "extra_body": fields}
        if request.param:
            with chat.stream(**arguments) as stream:
                choices = stream.until_done().current_completion_snapshot.choices
        else:
            choices = chat.create(**arguments).choices
        ids = [call.id for choice in choices for call in choice.message.tool_calls or []]
        assert len(set(ids)) == len(ids)
        assert all(len(id) == 9 and id.isalnum() for id in ids)
        assert [(c.index, c.message.role) for c in choices] == [(i, "assistant") for i in range(n)]
        return [
            (
                getattr(c.message, "reasoning", None),
                c.message.content,
                [(t.function.name, t.function.arguments) for t in c.message.tool_calls or []],
                c.finish_reason,
            )
            for c in choices
        ]

    return ask


def test_hermes_calls_follow_their_content(ask, qwen, model):
    replies = ask(qwen, model.messages(HERMES), tools=TOOLS)
    assert replies == [(None, "Let me look.", BOTH_CALLS, "tool_calls")] * 2


def test_reasoning_is_null_when_the_model_does_none(qwen, model):
    reply = qwen.openai.chat.completions.create(model=qwen.model, messages=model.messages(ANSWER))
    assert reply.choices[0].message.reasoning is None


def test_without_parallel_calls_only_the_first_is_given(ask, qwen, model):
    replies = ask(qwen, model.messages(HERMES), tools=TOOLS, parallel_tool_calls=False)
    assert replies == [(None, "Let me look.", BOTH_CALLS[:1], "tool_calls")] * 2


def test_llama_calls_are_told_from_answers_in_json(ask, llama, model):
    def reply(script):
        return ask(llama, model.messages(script), tools=TOOLS)[1]

    assert reply(LLAMA) == (None, None, BOTH_CALLS[:1], "tool_calls")
    assert reply(TAGGED_LLAMA) == (None, "Let me look.", BOTH_CALLS[:1], "tool_calls")
    assert reply(ANSWER) == (None, ANSWER, [], "stop")


@pytest.mark.parametrize("script", [AFTER_TEXT, FENCED], ids=["bare", "fenced"])
def test_a_llama_call_may_follow_text_if_its_tool_is_offered(ask, llama, model, script):
    replies = ask(llama, model.messages(script), tools=TOOLS)
    assert replies == [(None, "Sure, let me check.", BOTH_CALLS[:1], "tool_calls")] * 2
    assert ask(llama, model.messages(script), tools=TOOLS[1:])[0] == (None, script, [], "stop")


def test_a_call_ends_the_reasoning(ask, qwen, model):
    replies = ask(qwen, model.messages(UNCLOSED), tools=TOOLS)
    assert replies == [("Hm.", None, BOTH_CALLS[:1], "tool_calls")] * 2


def test_only_arguments_that_parse_finish_with_tool_calls(ask, qwen, model):
    calls = [("weather", json.dumps({"city": "Os\nlo"}))]
    assert ask(qwen, model.messages(RAW_LINE), tools=TOOLS)[0] == (None, None, calls, "tool_calls")
    assert ask(qwen, model.messages(UNQUOTED), tools=TOOLS)[0][3] == "stop"


HISTORY = """{% for m in messages %}
{% if m.tool_calls | length > 1 %}{{ raise_exception('one call at a time') }}{% endif %}
{% if not (m.content or m.tool_calls) %}{{ raise_exception('a message is empty') }}{% endif %}
{{ m.reasoning }}{{ m.content }}
{% for call in m.tool_calls %}{{ call.function.arguments.items() | list }}{% endfor %}
{% endfor %}"""


def test_a_reply_cut_at_any_token_is_accepted_as_history(qwen, llama, model, tiny_server):
    def send_back(message):
        calls = message.get("tool_calls", [])
        results = [{"role": "tool", "tool_call_id": c["id"], "content": "Rain"} for c in calls]
        tokens = reader.post("/tokenize", messages=[*GO, message, *results, *GO])["tokens"]
        prompt = reader.post("/detokenize", tokens=tokens)["prompt"]
        assert (message["content"] or "") in prompt
        assert prompt.count("Rain") == len(calls)
        return len(calls)

    chat = "/v1/chat/completions"
    scripts = [(qwen, THOUGHT + HERMES), (qwen, UNCLOSED), (qwen, UNQUOTED), (llama, FENCED)]
    counts = set()
    with tiny_server("--chat-template", HISTORY) as reader:
        for server, script in scripts:
            for cut in range(1, len(model.encode(script)) + 2):
                reply = server.post(
                    chat, messages=model.messages(script), tools=TOOLS, max_tokens=cut
                )
                counts.add(send_back(reply["choices"][0]["message"]))
        forced = {"messages": GO, "tools": TOOLS, "tool_choice": "required", "n": 4}
        for cut in range(1, 60):
            for choice in reader.post(chat, seed=cut, max_tokens=cut, **forced)["choices"]:
                send_back(choice["message"])
    assert counts == {0, 1, 2}


@pytest.mark.parametrize("fields", [{}, {"tools": TOOLS, "tool_choice": "none"}])
def test_calls_stay_text_unless_tools_are_offered(ask, llama, model, fields):
    assert ask(llama, model.messages(LLAMA), **fields)[0] == (None, LLAMA, [], "stop")


def test_a_call_cut_short_by_max_tokens_finishes_with_length(ask, qwen, model):
    def cut_after(text):
        tokens = model.encode(HERMES)
        count = next(i for i in range(999) if text in model.tokenizer.decode(tokens[:i], False))
        (reply,) = ask(qwen, model.messages(HERMES), 1, tools=TOOLS, max_tokens=count)
        return model.tokenizer.decode(tokens[:count], False), reply

    text, reply = cut_after("Os")
    assert reply == (None, "Let me look.", [("weather", text[text.index('{"city') :])], "length")
    text, reply = cut_after("wea")
    assert reply == (None, text, [], "length")


def test_a_call_cut_short_by_a_stop_string_does_not_finish_with_tool_calls(ask, qwen, model):
    replies = ask(qwen, model.messages(HERMES), tools=TOOLS, stop="Oslo")
    assert replies[0] == (None, "Let me look.", [("weather", '{"city": "')], "stop")
    replies = ask(qwen, model.messages(HERMES), tools=TOOLS, stop="time")
    assert replies[0][2:] == (BOTH_CALLS[:1], "stop")


def test_a_stream_has_a_chunk_for_each_token_and_gives_arguments_as_they_come(qwen, model):
    chunks = list(qwen.stream("/v1/chat/completions", messages=model.messages(HERMES), tools=TOOLS))
    assert len(chunks) == len(model.encode(HERMES)) + 1
    deltas = [chunk["choices"][0]["delta"] for chunk in chunks]
    first, *rest = [c for delta in deltas for c in delta.get("tool_calls", []) if c["index"] == 0]
    assert (first["type"], first["function"]["name"]) == ("function", "weather")
    assert len(rest) > 3
    assert all(c.keys() == {"index", "function"} and "name" not in c["function"] for c in rest)


def test_the_sdk_parses_arguments_into_a_pydantic_model(llama, model):
    chat = llama.openai.chat.completions
    request = {"model": llama.model, "messages": model.messages(LLAMA)}
    request["tools"] = [openai.pydantic_function_tool(Weather, name="weather")]
    with chat.stream(**request) as stream:
        for reply in [stream.get_final_completion(), chat.parse(**request)]:
            (call,) = reply.choices[0].message.tool_calls
            assert call.function.parsed_arguments == Weather(city="Oslo ☔")
    with pytest.raises(openai.LengthFinishReasonError):
        chat.parse(max_tokens=len(model.encode(LLAMA)) - 2, **request)


def test_reasoning_is_parted_from_content_and_calls(ask, qwen, model):
    messages = model.messages(THOUGHT + HERMES)
    answer = ("Let me look.", BOTH_CALLS, "tool_calls")
    assert ask(qwen, messages, tools=TOOLS) == [("Hm, <tool_call>?", *answer)] * 2
    assert ask(qwen, messages, tools=TOOLS, include_reasoning=False)[0] == (None, *answer)


def test_the_template_may_open_the_reasoning(ask, qwen, model):
    assert ask(qwen, model.messages(UNOPENED))[0] == (None, UNOPENED, [], "stop")
    messages, opens = model.messages(UNOPENED, "<think>\n"), {"opens": True}
    assert ask(qwen, messages, chat_template_kwargs=opens)[0] == ("Hm.", "Rain.", [], "stop")
    cut = ask(qwen, messages, chat_template_kwargs=opens, max_tokens=len(model.encode("Hm.")))
    assert cut[0] == ("Hm.", None, [], "length")


def test_deepseek_reasons_unless_the_template_closes_the_reasoning(ask, model):
    with Server(model.folder, "--threads", 1, "--reasoning-parser", "deepseek_r1") as server:
        assert ask(server, model.messages(UNOPENED))[0] == ("Hm.", "Rain.", [], "stop")
        closed = ask(server, model.messages(ANSWER, "</think>\n"), reasoning_effort="none")
    assert closed[0] == (None, ANSWER, [], "stop")


def test_a_demanded_call_waits_for_the_reasoning(ask, qwen, model):
    replies = ask(qwen, model.messages(DEMANDED), tools=TOOLS, tool_choice="required")
    assert replies == [("Hm.", "", BOTH_CALLS[:1], "tool_calls")] * 2


def test_a_constraint_holds_at_once_where_the_template_closes_the_reasoning(ask, qwen, model):
    messages = model.messages(ANSWER, "</think>\n")
    replies = ask(qwen, messages, reasoning_effort="none", structured_outputs={"choice": ["Yes"]})
    assert replies[0] == (None, "Yes", [], "stop")
    messages = model.messages(OWN, "</think>\n")
    replies = ask(qwen, messages, reasoning_effort="none", tools=TOOLS, tool_choice=tool("weather"))
    assert replies[0] == (None, "", BOTH_CALLS[:1], "stop")


def with_definition(definition):
    """Each such schema has a definition of the same name."""
    properties = {"const": {"$ref": "#/$defs/Unit"}}
    schema = {"$defs": {"Unit": definition}, "type": "object", "properties": properties}
    return schema | {"required": ["const"], "additionalProperties": False}


SCHEMAS = {
    "a/b~%20": with_definition({"enum": ["C", "F", {"$ref": "#"}]}),
    "count": with_definition({"type": "integer", "minimum": 1, "maximum": 9}),
    "time": None,
}
BOUNDED = [tool(name, parameters=schema) for name, schema in SCHEMAS.items()]
GO = [{"role": "user", "content": "Go"}]


UNENFORCEABLE = {"properties": {"a": {"contains": {}}}, "required": ["a"]}


def test_a_keyword_that_cannot_be_enforced_is_named_with_its_strict_tool(tiny):
    tools = [*BOUNDED, tool("pick", parameters=UNENFORCEABLE, strict=True)]
    with pytest.raises(openai.BadRequestError, match=r"pick.*contains.*properties/a") as raised:
        tiny.openai.chat.completions.create(
            model="tiny", messages=GO, tools=tools, tool_choice="required"
        )
    assert raised.value.param == "tools"


@pytest.mark.parametrize("schema", [UNENFORCEABLE, {"properties": {"a": {"pattern": "[b-a]"}}}])
def test_a_tool_that_is_not_strict_has_free_arguments_if_need_be(ask, qwen, model, schema):
    tools = [tool("weather", parameters=schema), tool("time")]
    replies = ask(qwen, model.messages(DEMANDED), tools=tools, tool_choice="required")
    assert replies[0] == ("Hm.", "", BOTH_CALLS[:1], "tool_calls")


def test_a_strict_tool_is_enforced_under_auto(ask, llama, model):
    schema = {"properties": {"city": {"const": "Bergen"}}, "required": ["city"]}
    tools = [tool("weather", parameters=schema, strict=True)]
    (reply,) = ask(llama, model.messages(LLAMA), 1, tools=tools, temperature=0)
    assert json.loads(reply[2][0][1]) == {"city": "Bergen"}


def test_only_a_strict_tool_may_be_called_beside_a_response_format(ask, qwen, model):
    def reply(script, strict):
        fields = {"tools": [tool("weather", parameters=Weather.model_json_schema(), strict=strict)]}
        fields |= {"response_format": {"type": "json_object"}, "max_tokens": 60}
        return ask(qwen, model.messages(script, "</think>\n"), reasoning_effort="none", **fields)[0]

    assert reply(OWN, strict=True) == (None, None, BOTH_CALLS[:1], "tool_calls")
    assert reply(ANSWER, strict=True) == (None, ANSWER, [], "stop")
    assert reply(OWN, strict=False)[1].startswith("{")


def test_stop_strings_match_content_only(ask, qwen, model):
    replies = ask(qwen, model.messages(REACT), stop="Observation:")
    assert replies == [("Observation: wet", "Rain. ", [], "stop")] * 2
    replies = ask(qwen, model.messages(REACT), stop=["</think>", "wet"])
    assert replies[0] == ("Observation: wet", None, [], "stop")


def test_a_special_token_stops_a_reply_even_in_its_reasoning(ask, qwen, model):
    replies = ask(qwen, model.messages(UNCLOSED), tools=TOOLS, stop="<tool_call>")
    assert replies[0] == ("Hm.\n", None, [], "stop")


@pytest.mark.parametrize(
    ("fields", "names", "finish_reason", "has_several"),
    [
        ({"tool_choice": "required"}, set(SCHEMAS), "tool_calls", True),
        (
            {"tool_choice": "required", "parallel_tool_calls": False},
            set(SCHEMAS),
            "tool_calls",
            False,
        ),
        ({"tool_choice": tool("count")}, {"count"}, "stop", False),
    ],
    ids=["required", "single", "named"],
)
def test_random_weights_are_made_to_call(ask, tiny, fields, names, finish_reason, has_several):
    replies = ask(tiny, GO, 12, tools=BOUNDED, seed=1, **fields)
    for _, content, calls, finish in replies:
        assert (content, finish) == (None, finish_reason)
        assert calls
        for name, arguments in calls:
            jsonschema.validate(json.loads(arguments), SCHEMAS[name] or {"const": {}})
    assert {name for _, _, calls, _ in replies for name, _ in calls} == names
    assert any(len(calls) > 1 for _, _, calls, _ in replies) == has_several
