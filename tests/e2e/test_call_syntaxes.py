"""Every family's reasoning and calls, with parsers that are named or picked from its template."""

import pytest
from call_families import FAMILIES, THOUGHT, Turn, check_family, scripted_families, summary, tools
from harness import Server
from scripted_model import ScriptedModel


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return scripted_families(tmp_path_factory.mktemp("families"), longest_prompt=100)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_turn_comes_back_right_and_goes_back_in(model, name):
    assert check_family(model, FAMILIES[name], FAMILIES[name].template())


@pytest.mark.parametrize(
    ("name", "calls", "reasoning"),
    [
        ("qwen3_5", "qwen3_xml", "nemotron_v3"),
        ("glm", "glm45", "glm47"),
        ("kimi_k2", "kimi_k2", "kimi_k2"),
        ("deepseek_v3", "deepseek_v3", "deepseek_v3"),
        ("harmony", "openai", "openai_gptoss"),
    ],
)
def test_the_parsers_have_vllms_names(model, name, calls, reasoning):
    flags = ["--enable-auto-tool-choice", "--tool-call-parser", calls]
    template = FAMILIES[name].template()
    assert check_family(model, FAMILIES[name], template, *flags, "--reasoning-parser", reasoning)


def test_a_picked_parser_finds_reasoning_only_where_it_is_opened(model):
    family = FAMILIES["hermes"]
    unopened = THOUGHT + family.closer + family.call
    with Server(model.folder, "--threads", 1, "--chat-template", family.template()) as server:
        turn = Turn(server, model)
        free = turn.ask(unopened, tools=tools(False), tool_choice="none")[1]
        assert summary(free)[0] is None
        assert free.message.content.startswith(THOUGHT)
        fields = {"tools": tools(False), "tool_choice": "none"}
        bound = turn.ask(unopened, structured_outputs={"choice": ["Yes"]}, **fields)[1]
        assert summary(bound) == (None, "Yes", [], "stop")


def test_a_special_closer_with_no_open_reasoning_is_skipped(tmp_path):
    expected = {
        "<channel|>So.": (None, "So."),
        "So.<channel|>": (None, "So."),
        "<|channel>thought\nHm.<channel|><channel|>So.": ("Hm.", "So."),
    }
    model = ScriptedModel(tmp_path, expected, special=["<|channel>", "<channel|>"])
    with Server(model.folder, "--threads", 1, "--reasoning-parser", "gemma4") as server:
        for script, parts in expected.items():
            reply = server.openai.chat.completions.create(
                model=server.model, messages=model.messages(script), temperature=0
            )
            assert summary(reply.choices[0]) == (*parts, [], "stop")


def test_none_turns_the_picking_off(model):
    family = FAMILIES["mistral"]
    script = family.opener + THOUGHT + family.closer + family.call
    flags = ["--tool-call-parser", "none", "--reasoning-parser", "none"]
    with Server(model.folder, "--chat-template", family.template(), *flags) as server:
        fields = {"tools": tools(False), "tool_choice": "none", "skip_special_tokens": False}
        assert summary(Turn(server, model).ask(script, **fields)[1]) == (None, script, [], "stop")
        assert "picked" not in server.log
