"""How each family writes reasoning and calls, and a check of a whole turn under a template.

The small templates here lay a conversation out as the real ones do.
"""

import json
import re
from dataclasses import dataclass

from harness import Server
from scripted_model import PAD, ScriptedModel

ARGUMENTS = {"city": "Oslo ☔", "days": 3, "hours": [6, 18], "zip": "0150"}
TYPES = {"city": "string", "days": "integer", "hours": "array", "zip": "string"}
JSON = json.dumps(ARGUMENTS, ensure_ascii=False)
THOUGHT = "Hm, rain?"
ANSWER = '{"rain": true}'
CALL_ID = "abcDEF123"
FORMAT = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"required": ["rain"]}}}


def tools(strict):
    properties = {key: {"type": name, "description": key} for key, name in TYPES.items()}
    parameters = {"type": "object", "properties": properties, "required": ["city"]}
    function = {"name": "weather", "description": "The forecast", "parameters": parameters}
    return [{"type": "function", "function": function | ({"strict": True} if strict else {})}]


@dataclass(frozen=True)
class Family:
    parser: str
    call: str  # To `weather`, with ARGUMENTS.
    call_template: str  # Writes the function `f` of the call `c` so.
    reasoning_parser: str | None = None
    opener: str = ""
    closer: str = ""
    answer_header: str = ""
    prompt_end: str = ""

    def template(self):
        thought = f"{self.opener}{{{{ m.reasoning_content }}}}{self.closer}" if self.opener else ""
        return (
            "{% for m in messages %}<|im_start|>{{ m.role }}: "
            f"{{% if m.reasoning_content %}}{thought}{{% endif %}}{{{{ m.content }}}}"
            f"{{% for c in m.tool_calls %}}{{% set f = c.function %}}{self.call_template}"
            f"{{% endfor %}}{{% endfor %}}<|im_start|>assistant: {self.prompt_end}"
        )

    def scripts(self):
        thoughts = {"", THOUGHT + self.closer, self.opener + THOUGHT + self.closer}
        return [a + b for a in sorted(thoughts) for b in [self.call, self.answer_header + ANSWER]]


def entries(before, between, after):
    """A value that is no string is JSON."""
    text = "".join(
        f"{before}{key}{between}{value if isinstance(value, str) else json.dumps(value)}{after}"
        for key, value in ARGUMENTS.items()
    )
    template = (
        f"{{% for k, v in f.arguments.items() %}}{before}{{{{ k }}}}{between}"
        f"{{{{ v if v is string else v | tojson }}}}{after}{{% endfor %}}"
    )
    return text, template


def with_json(parser, layout, **fields):
    """`layout` has $NAME, $ARGS and maybe $ID."""
    call = layout.replace("$NAME", "weather").replace("$ARGS", JSON).replace("$ID", CALL_ID)
    template = layout.replace("$NAME", "{{ f.name }}").replace("$ID", "{{ c.id }}")
    return Family(parser, call, template.replace("$ARGS", "{{ f.arguments | tojson }}"), **fields)


def with_entries(parser, layout, pair, signs="", **fields):
    call = layout.replace("$NAME", "weather").replace("$ARGS", pair[0])
    template = layout.replace("$NAME", "{{ f.name }}").replace("$ARGS", pair[1])
    return Family(parser, call, f"{{# {signs} #}}{template}", **fields)


def gemma_entries(quote):
    return (
        f"{{city:{quote}Oslo ☔{quote},days:3,hours:[6,18],zip:{quote}0150{quote}}}",
        "{{ '{' }}{% for k, v in f.arguments.items() %}{{ ',' if not loop.first }}{{ k }}:"
        f"{{{{ '{quote}' + v + '{quote}' if v is string else v }}}}{{% endfor %}}}}",
    )


THINK = {"reasoning_parser": "qwen3", "opener": "<think>", "closer": "</think>"}
PYTHON = (
    'city="Oslo ☔", days=3, hours=[6, 18], zip="0150"',
    "{% for k, v in f.arguments.items() %}{{ ', ' if not loop.first }}{{ k }}={{ v | tojson }}"
    "{% endfor %}",
)
XML = "<tool_call>\n<function=$NAME>\n$ARGS</function>\n</tool_call>"
XML_ENTRIES = entries("<parameter=", ">\n", "\n</parameter>\n")
DEEPSEEK = "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>{}<｜tool▁call▁end｜><｜tool▁calls▁end｜>"

FAMILIES = {
    "hermes": with_json(
        "hermes", '<tool_call>\n{"name": "$NAME", "arguments": $ARGS}\n</tool_call>', **THINK
    ),
    "llama3": with_entries(
        "llama3_json",
        '{"name": "$NAME", "parameters": $ARGS}',
        (JSON, "{{ f.arguments | tojson }}"),
        signs='"parameters": dictionary of argument name',
    ),
    "qwen3_coder": with_entries("qwen3_coder", XML, XML_ENTRIES),
    "qwen3_5": with_entries("qwen3_coder", XML, XML_ENTRIES, prompt_end="<think>\n", **THINK),
    "glm": with_entries(
        "glm47",
        "<tool_call>$NAME$ARGS</tool_call>",
        entries("<arg_key>", "</arg_key><arg_value>", "</arg_value>"),
        prompt_end="<think>",
        **THINK,
    ),
    "gemma4": with_entries(
        "gemma4",
        "<|tool_call>call:$NAME$ARGS<tool_call|>",
        gemma_entries('<|"|>'),
        reasoning_parser="gemma4",
        opener="<|channel>thought\n",
        closer="<channel|>",
    ),
    "functiongemma": with_entries(
        "functiongemma",
        "<start_function_call>call:$NAME$ARGS<end_function_call>",
        gemma_entries("<escape>"),
    ),
    "harmony": with_json(
        "openai",
        " to=functions.$NAME<|channel|>commentary json<|message|>$ARGS",
        reasoning_parser="openai_gptoss",
        opener="<|channel|>analysis<|message|>",
        closer="<|end|><|start|>assistant",
        answer_header="<|channel|>final<|message|>",
    ),
    "mistral_list": with_json(
        "mistral", '[TOOL_CALLS][{"name": "$NAME", "arguments": $ARGS, "id": "$ID"}]'
    ),
    "mistral_ids": with_json("mistral", "[TOOL_CALLS]$NAME[CALL_ID]$ID[ARGS]$ARGS"),
    "mistral": with_json(
        "mistral",
        "[TOOL_CALLS]$NAME[ARGS]$ARGS",
        reasoning_parser="mistral",
        opener="[THINK]",
        closer="[/THINK]",
    ),
    "deepseek_v3": with_json(
        "deepseek_v3", DEEPSEEK.format("function<｜tool▁sep｜>$NAME\n```json\n$ARGS\n```"), **THINK
    ),
    "deepseek_v31": with_json("deepseek_v31", DEEPSEEK.format("$NAME<｜tool▁sep｜>$ARGS"), **THINK),
    "kimi_k2": with_json(
        "kimi_k2",
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.$NAME:0"
        "<|tool_call_argument_begin|>$ARGS<|tool_call_end|><|tool_calls_section_end|>",
        **THINK,
    ),
    "lfm2": with_entries(
        "lfm2", "<|tool_call_start|>[$NAME($ARGS)]<|tool_call_end|>", PYTHON, "List of tools: "
    ),
    "pythonic": with_entries("pythonic", "[$NAME($ARGS)]", PYTHON, signs="[func_name1("),
    "xlam": with_entries(
        "xlam",
        '[{"name": "$NAME", "arguments": $ARGS}]',
        (JSON, "{{ f.arguments | tojson }}"),
        signs="make calls in a single JSON array",
    ),
    "phi4": with_json("phi4_mini_json", 'functools[{"name": "$NAME", "arguments": $ARGS}]'),
}


def scripted_families(folder, longest_prompt):
    """A model with every family's scripts, whose markers are all special tokens."""
    scripts = sorted({script for family in FAMILIES.values() for script in family.scripts()})
    marker = r"<(?!function=|parameter=)[^<>\s]+>|\[/?[A-Z_]+\]"
    markers = sorted(set(re.findall(marker, "".join(scripts))))
    return ScriptedModel(folder, scripts, special=markers, first_start=longest_prompt)


class Turn:
    """Asks a scripted model through a server, whatever its template."""

    def __init__(self, server, model):
        self.server, self.model = server, model
        self.fields = {"chat_template_kwargs": {"enable_thinking": True, "thinking": True}}

    def prompt(self, messages, **fields):
        tokens = self.server.post("/tokenize", messages=messages, **self.fields, **fields)["tokens"]
        return tokens, self.server.post("/detokenize", tokens=tokens)["prompt"]

    def send_back(self, messages, message):
        """Gives the prompt of the next turn."""
        calls = message.get("tool_calls") or []
        results = [{"role": "tool", "tool_call_id": c["id"], "content": "Drizzle"} for c in calls]
        later = results or [{"role": "user", "content": "Drizzle"}]
        prompt = self.prompt([*messages, message, *later], tools=tools(False))[1]
        assert "Drizzle" in prompt
        return prompt

    def ask(self, script, **fields):
        """Gives the messages and the choice, which must be the same streamed."""
        probe = [{"role": "user", "content": PAD}]
        size = len(self.prompt(probe, tools=fields["tools"])[0])
        messages = [{"role": "user", "content": PAD * (1 + self.model.start_of(script) - size)}]
        chat = self.server.openai.chat.completions
        request = {"model": self.server.model, "messages": messages, "temperature": 0}
        request["extra_body"] = fields | self.fields
        whole = chat.create(**request).choices[0]
        with chat.stream(**request) as stream:
            streamed = stream.until_done().current_completion_snapshot.choices[0]
        assert summary(streamed) == summary(whole)
        return messages, whole


def summary(choice):
    message = choice.message
    calls = [(c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls or []]
    return getattr(message, "reasoning", None), message.content, calls, choice.finish_reason


def in_sent_order(message):
    """The SDK puts a call's arguments before its name, and some templates print them so."""
    fields = message.model_dump()
    for call in fields["tool_calls"]:
        call["function"] = {key: call["function"][key] for key in ["name", "arguments"]}
    return fields


def check_family(model, family, template, *flags, cut_step=7):
    """With no flags, the parsers are picked from the template. Returns whether the template writes
    a past call just as the model wrote it, but for white space. Replies are also cut short, at
    every `cut_step` tokens, and sent back."""
    with Server(model.folder, "--threads", 1, "--chat-template", template, *flags) as server:
        picked = dict(re.findall(r"picked --(\S+)-parser (\S+)", server.log))
        assert "--tool-call-parser" in flags or picked["tool-call"] == family.parser
        assert picked.get("reasoning") in [None, family.reasoning_parser or "qwen3"]
        turn = Turn(server, model)
        end = turn.prompt([{"role": "user", "content": "Hi"}], tools=tools(False))[1].rstrip()
        reasons = family.opener and ("reasoning" in picked or "--reasoning-parser" in flags)
        thought, start = None, ""
        if reasons and (family.answer_header or not end.endswith(family.closer)):
            opener = "" if end.endswith(family.opener.rstrip()) else family.opener
            thought, start = THOUGHT, opener + THOUGHT + family.closer

        either = {"tools": tools(True), "response_format": FORMAT}
        answer = turn.ask(start + family.answer_header + ANSWER, **either)[1]
        assert summary(answer) == (thought, ANSWER, [], "stop")
        named = {"type": "function", "function": {"name": "weather"}}
        for fields, content, finish in [
            ({"tools": tools(False), "tool_choice": "required"}, "", "tool_calls"),
            ({"tools": tools(True), "tool_choice": named}, "", "stop"),
            (either, None, "tool_calls"),
            ({"tools": tools(True)}, None, "tool_calls"),
            ({"tools": tools(False)}, None, "tool_calls"),
        ]:
            messages, choice = turn.ask(start + family.call, **fields)
            assert summary(choice) == (thought, content, [("weather", ARGUMENTS)], finish), fields

        call_id = choice.message.tool_calls[0].id
        assert (call_id == "functions.weather:0") == (family.parser == "kimi_k2")
        fields = {"messages": messages, "tools": tools(False), "temperature": 0} | turn.fields
        for cut in range(1, len(model.encode(start + family.call)), cut_step):
            reply = server.post("/v1/chat/completions", max_tokens=cut, **fields)
            turn.send_back(messages, reply["choices"][0]["message"])
        prompt = turn.send_back(messages, in_sent_order(choice.message))
        if CALL_ID in family.call:
            prompt = prompt.replace(call_id, CALL_ID)
        return "".join(family.call.split()) in "".join(prompt.split())
