"""What a chat's template is given, and which template that is."""

import json

import pytest
from harness import Server, failure_of, write_tiny_model

CHAT = "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Hello"}]
TOOLS = [{"function": {"parameters": {"z": 0.5, "a": "<é>"}, "name": "time"}}]
FOR_TOOLS = "{{ [messages, tools] | tojson }}"
DEFAULT = "{{ documents }} {{ reasoning_effort }} {{ enable_thinking }}"


def prompt_of(server, **fields):
    tokens = server.post("/tokenize", **{"messages": HELLO} | fields)["tokens"]
    return server.post("/detokenize", tokens=tokens)["prompt"]


def serve(folder):
    return Server(folder, "--load-format", "dummy", "--threads", 1)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = write_tiny_model(tmp_path_factory.mktemp("named"))
    named = [{"name": "default", "template": DEFAULT}, {"name": "tool_use", "template": FOR_TOOLS}]
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": named}))
    with serve(folder) as server:
        yield server


def test_tools_and_past_calls_reach_the_template_for_tools_as_in_vllm(server):
    def turns(arguments, no_arguments, no_content, **no_calls):
        calls = [
            {"id": "1", "type": "function", "function": {"name": "a", "arguments": arguments}},
            {"id": "2", "type": "function", "function": {"name": "b", "arguments": no_arguments}},
        ]
        return [
            {"role": "assistant", "content": no_content, "tool_calls": calls},
            {"role": "tool", "content": "Noon", "tool_call_id": "1"},
            {"role": "assistant", "content": "It is noon.", **no_calls},
        ]

    sent = turns('{"z": 1, "a": [2.5]}', "", None, tool_calls=[], refusal=None)
    function = {"name": "time", "description": None, "parameters": {"z": 0.5, "a": "<é>"}}
    expected = [turns({"z": 1, "a": [2.5]}, {}, ""), [{"type": "function", "function": function}]]
    assert prompt_of(server, messages=sent, tools=TOOLS) == json.dumps(expected, ensure_ascii=False)


def message_as_given(server, **message):
    return json.loads(prompt_of(server, messages=[message], tools=TOOLS))[0][0]


def arguments_as_given(server, arguments):
    calls = [{"id": "1", "function": {"name": "a", "arguments": arguments}}]
    message = message_as_given(server, role="assistant", tool_calls=calls)
    return message["tool_calls"][0]["function"]["arguments"]


@pytest.mark.parametrize(
    "arguments",
    ['{"city": "Os', "[1]", "42", '"a"', "null", " ", 7, [1], '{"a":' * 62 + "1" + "}" * 62],
)
def test_past_arguments_that_are_no_object_or_too_deep_become_an_empty_one(server, arguments):
    assert arguments_as_given(server, arguments) == {}


def test_values_in_past_calls_reach_the_template_unchanged(server):
    values = [2**63, -(2**63) - 1, 10**30 + 1, 1.0, 1e22, 0.1, None, False, "", "007", [], {}]
    arguments = {"z": values, "a": {"content": None}, '"\\': f'\\" {10**30}'}
    assert repr(arguments_as_given(server, json.dumps(arguments))) == repr(arguments)


def text(value):
    return {"type": "text", "text": value}


BILLING = "x-anthropic-billing-header: cch=1a2b;"


@pytest.mark.parametrize(
    ("role", "content", "expected"),
    [
        ("user", [text(""), text("Hi"), "", text(None)], "Hi"),
        ("user", [{"type": "input_text", "text": "a"}, "b"], "a\nb"),
        ("assistant", [{"type": "output_text", "text": "a"}], "a"),
        ("assistant", [{"type": "thinking", "thinking": "a"}, text("b")], "a\nb"),
        ("assistant", [{"type": "refusal", "refusal": "No"}], "No"),
        ("tool", [{"type": "tool_reference", "name": "time"}], "time"),
        ("tool", None, ""),
        ("user", None, ""),
        ("system", BILLING, ""),
        ("system", f"{BILLING}\nBe brief.", "Be brief."),
        ("system", [text(BILLING), text("a"), f"{BILLING}\nb"], "a\nb"),
        ("system", f"a\n{BILLING}", f"a\n{BILLING}"),
        ("user", BILLING, BILLING),
    ],
)
def test_content_is_joined_as_in_vllm(server, role, content, expected):
    assert message_as_given(server, role=role, content=content)["content"] == expected


def test_an_empty_field_does_not_hide_its_twin(server):
    names = ["reasoning", "reasoning_content", "thinking"]
    for name in names:
        fields = dict.fromkeys(names, "") | {name: "Hm"}
        message = message_as_given(server, role="assistant", content="a", **fields)
        assert (message["reasoning_content"], message["thinking"]) == ("Hm", "Hm")
    both = message_as_given(server, role="assistant", reasoning="new", reasoning_content="old")
    assert both["reasoning_content"] == "new"
    assert message_as_given(server, role="assistant", reasoning_content="a")["reasoning"] == "a"
    assert message_as_given(server, role="assistant", refusal="No")["content"] == "No"
    unset = {"chat_template_kwargs": {"enable_thinking": None}}
    assert prompt_of(server, reasoning_effort="none", **unset) == "None none False"


def test_a_template_gets_the_roles_and_the_parts_that_it_reads(tiny_server):
    template = (
        "{% for m in messages if m.role in ['system', 'user', 'assistant'] %}<{{ m.role }}>"
        "{% for p in m['content'] %}[{{ p['text'] }}]{% endfor %}{% endfor %}"
    )
    messages = [
        {"role": "developer", "content": "Answer in French."},
        {"role": "user", "content": [text("a"), text("b")]},
        {"role": "assistant", "content": None},
    ]
    with tiny_server("--chat-template", template) as server:
        prompt = prompt_of(server, messages=messages)
        reply = server.http.post(
            CHAT, json={"messages": [*HELLO, {"role": "tool", "content": "a"}]}
        )
        assert "does not write every message" not in server.log
    assert prompt == "<system>[Answer in French.]<user>[a][b]<assistant>"
    assert reply.status_code == 400
    assert "messages[1]" in reply.json()["error"]["message"]


def test_parts_stay_apart_unless_more_than_eight_are_short_bare_strings(tiny_server):
    template = (
        "{% for m in messages %}{% for p in m.content %}[{{ p.text }}]{% endfor %}{% endfor %}"
    )
    with tiny_server("--chat-template", template) as server:

        def prompt(parts):
            return prompt_of(server, messages=[{"role": "user", "content": parts}])

        assert prompt([text("a"), text(""), "12345678"] * 100) == "[a][][12345678]" * 100
        assert prompt(["a", ""] * 4) == "[a][]" * 4
        assert prompt(["a", "", "b"] * 3) == "[a\nb\na\nb\na\nb]"


def test_a_template_that_writes_no_messages_is_warned_of(server):
    assert "does not write every message" in server.log


def test_documents_and_the_reasoning_effort_are_variables(server):
    fields = {"documents": [{"title": "T"}], "reasoning_effort": "none", "tools": []}
    assert prompt_of(server, **fields) == "[{'title': 'T'}] none False"
    assert prompt_of(server, reasoning_effort="low") == "None low True"
    own = {"chat_template_kwargs": {"enable_thinking": False}}
    assert prompt_of(server, reasoning_effort="low", **own) == "None low False"


def test_an_echo_repeats_only_the_assistants_last_message(tiny):
    def content(messages, **fields):
        reply = tiny.post(CHAT, messages=messages, temperature=0, **{"max_tokens": 3} | fields)
        return reply["choices"][0]["message"]["content"]

    begun = [*HELLO, {"role": "assistant", "content": "Good"}]
    rest = content(begun, continue_final_message=True)
    assert content(begun, continue_final_message=True, echo=True) == "Good" + rest
    assert content(begun, max_tokens=0, echo=True) == "Good"
    assert content(HELLO, echo=True) == content(HELLO)


def test_the_template_for_tools_may_have_its_own_file(tmp_path):
    (write_tiny_model(tmp_path) / "additional_chat_templates").mkdir()
    (tmp_path / "additional_chat_templates" / "tool_use.jinja").write_text("tools")
    (tmp_path / "chat_template.jinja").write_text("plain")
    with serve(tmp_path) as server:
        assert [prompt_of(server), prompt_of(server, tools=TOOLS)] == ["plain", "tools"]


def test_an_empty_template_refuses_chats_or_if_it_is_the_flags_the_start(tmp_path, tiny_server):
    empty = write_tiny_model(tmp_path) / "chat_template.jinja"
    empty.write_text("\n")
    with serve(tmp_path) as server:
        reply = server.http.post(CHAT, json={"messages": HELLO})
    assert reply.status_code == 400
    assert "it is empty" in reply.json()["error"]["message"]
    assert "it is empty" in failure_of(tiny_server("--chat-template", empty))


def test_a_fault_in_the_variables_is_blamed_on_them(server):
    body = {"messages": HELLO, "chat_template_kwargs": {"messages": []}}
    reply = server.http.post(CHAT, json=body)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, "chat_template_kwargs")


def test_the_nesting_flag_governs_a_template_and_its_variables(tiny_model, tiny_server):
    lists = "[" * 254 + "]" * 254
    template = "{{ x }}{{ [[" + lists + "]] }}"
    with tiny_server("--chat-template", template, "--max-nesting", 256) as server:
        prompt = prompt_of(server, chat_template_kwargs={"x": json.loads(lists)})
    assert prompt == f"{lists}[[{lists}]]"
    message = failure_of(Server(tiny_model, "--chat-template", template, "--max-nesting", 255))
    assert "limit of 255 (--max-nesting)" in message
