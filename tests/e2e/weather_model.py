"""A scripted model for tool loops. The last message chooses the script, be it a tool's result."""

import json

import pydantic
from harness import KEEP_ALIVE, Server, edit_json
from scripted_model import PAD, ScriptedModel

THOUGHT = "Hm, rain?\n\nAsk."
ARGUMENTS = {"city": "Oslo ☔", "days": [-1.5, 2e30], "metric": True, "id": 2**70}
ANSWER = "Rain in Oslo ☔. Take a coat."
AS_JSON = '{"city": "Oslo"}'


def call(name, arguments):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'


def thinking(rest):
    return f"<think>\n{THOUGHT}\n</think>\n\n{rest}"


LONG_CALL = call("weather", json.dumps(ARGUMENTS, ensure_ascii=False))
TWO_CALLS = thinking(f"Let me look.\n{LONG_CALL}\n{call('time', {})}")
ONE_CALL = thinking(call("weather", AS_JSON))
REASONED = thinking(ANSWER)
TYPED = thinking(AS_JSON)
BROKEN_CALL = call("weather", '{"days": 2, "city": Oslo}')
OTHER_KINDS = call("shell", '{"input": "ls\\n"}') + "\n" + call("sky__weather", AS_JSON)
SCRIPTS = [TWO_CALLS, ONE_CALL, REASONED, ANSWER, TYPED, BROKEN_CALL, OTHER_KINDS]

# With `whole`, it is a strict template that writes the entire chat.
TEMPLATE = """
{%- if whole %}{% for m in messages %}
{%- if m.role == 'system' and not loop.first %}{{ raise_exception('late system') }}{% endif %}
{%- if not (m.content or m.tool_calls) %}{{ raise_exception('a message is empty') }}{% endif %}
{{- m.role }}: {{ m.reasoning_content }}{{ m.content }}
{%- for c in m.tool_calls or [] %}
{{- c.function.name }}{{ c.function.arguments | tojson }}{% endfor %}
{%- endfor %}{% else %}{{ messages[-1].content }}{% endif %}"""
WHOLE = {"chat_template_kwargs": {"whole": True}}


class Place(pydantic.BaseModel):
    city: str


class WeatherModel(ScriptedModel):
    def __init__(self, folder):
        super().__init__(folder, SCRIPTS)
        edit_json(folder / "tokenizer_config.json", chat_template=TEMPLATE)

    def cue(self, script):
        """The text that is answered with `script`."""
        return PAD * self.start_of(script)

    def serve(self, *flags):
        parsers = ["--tool-call-parser", "hermes", "--reasoning-parser", "qwen3"]
        return Server(self.folder, "--threads", 1, "--enable-auto-tool-choice", *parsers, *flags)


def named_events(server, path, **body):
    """The data of a stream whose events have names, each of which must be its `type`."""
    reply = server.http.post(path, json={"stream": True, **body})
    assert reply.status_code == 200, reply.text
    *events, rest = reply.content.split(b"\n\n")
    assert rest == b""
    found = []
    for event in events:
        if event != KEEP_ALIVE:
            name, data = event.split(b"\n")
            found.append(json.loads(data.removeprefix(b"data: ")))
            assert name.decode() == "event: " + found[-1]["type"]
    return found
