"""The official SDK, against a real chat model."""

import json
from typing import Literal

import openai
import pydantic
import pytest

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
FOUR_ANSWERS = {"messages": QUESTION, "n": 4, "seed": 1, "temperature": 0.3, "max_tokens": 24}


def test_a_streamed_chat_gives_four_sensible_answers_and_their_records(smollm2):
    *chunks, last = smollm2.openai.chat.completions.create(
        model=smollm2.model, stream=True, stream_options={"include_usage": True}, **FOUR_ANSWERS
    )
    streams = [[c.choices[0] for c in chunks if c.choices[0].index == i] for i in range(4)]
    for stream in streams:
        assert "Paris" in "".join(choice.delta.content for choice in stream)

    assert not any("metrics" in chunk.model_extra for chunk in chunks)
    parent = last.model_extra["metrics"]
    assert [(c["index"], c["output_tokens"], c["finish_reason"]) for c in parent["choices"]] == [
        (index, len(stream), stream[-1].finish_reason) for index, stream in enumerate(streams)
    ]
    assert parent["output_tokens"] == last.usage.completion_tokens == len(chunks)
    assert parent["prompt_tokens"] == smollm2.post("/tokenize", messages=QUESTION)["count"]
    assert parent["shared_prompt_tokens"] == 3 * parent["prompt_tokens"]
    first_tokens = [choice["arrival_to_first_token_ms"] for choice in parent["choices"]]
    assert parent["arrival_to_first_token_ms"] == min(first_tokens)


def test_the_stream_helper_assembles_the_unstreamed_answers(smollm2):
    chat = smollm2.openai.chat.completions
    with chat.stream(model=smollm2.model, **FOUR_ANSWERS) as stream:
        assembled = stream.get_final_completion()
    whole = chat.create(model=smollm2.model, **FOUR_ANSWERS)

    def summary(reply):
        return [
            (c.index, c.message.role, c.message.content, c.finish_reason) for c in reply.choices
        ]

    assert len(whole.choices) == 4
    assert summary(assembled) == summary(whole)


def test_a_chat_without_max_tokens_ends_with_the_models_turn(smollm2):
    chat = smollm2.openai.chat.completions
    (choice,) = chat.create(model=smollm2.model, messages=QUESTION, temperature=0).choices
    assert choice.finish_reason == "stop"
    assert "Paris" in choice.message.content
    assert "<|im_end|>" not in choice.message.content


class Country(pydantic.BaseModel):
    name: Literal["France", "Japan"]


class Capital(pydantic.BaseModel):
    city: str = pydantic.Field(max_length=20)
    country: Country
    is_on_the_coast: bool | None


def test_parse_fills_a_pydantic_model(smollm2):
    chat = smollm2.openai.chat.completions
    request = {"model": smollm2.model, "messages": QUESTION, "response_format": Capital}
    (choice,) = chat.parse(temperature=0, **request).choices
    assert choice.message.parsed.city == "Paris"
    assert choice.message.parsed.country == Country(name="France")
    with pytest.raises(openai.LengthFinishReasonError):
        chat.parse(max_tokens=2, **request)


def test_a_call_and_its_result_go_back_into_the_chat(smollm2):
    chat = smollm2.openai.chat.completions
    request = {"model": smollm2.model, "tools": [openai.pydantic_function_tool(Country)]}
    named = {"type": "function", "function": {"name": "Country"}}
    message = (
        chat.create(messages=QUESTION, tool_choice=named, temperature=0, **request)
        .choices[0]
        .message
    )
    (call,) = message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == (
        "Country",
        {"name": "France"},
    )
    result = {"role": "tool", "tool_call_id": call.id, "content": "Its capital is Paris."}
    reply = chat.create(
        messages=[*QUESTION, message, result],
        tool_choice="none",
        max_tokens=1,
        extra_body={"return_token_ids": True},
        **request,
    )
    prompt = smollm2.post("/detokenize", tokens=reply.prompt_token_ids)["prompt"]
    assert "<|im_start|>tool\nIts capital is Paris.<|im_end|>" in prompt


def test_the_model_list_gives_the_name_and_the_context(tiny):
    assert [(model.id, model.max_model_len) for model in tiny.openai.models.list()] == [
        ("tiny", 4096)
    ]


def test_mistakes_raise_the_sdks_own_exceptions(tiny):
    with pytest.raises(openai.NotFoundError, match="huge"):
        tiny.openai.chat.completions.create(model="huge", messages=QUESTION)
    with pytest.raises(openai.BadRequestError) as raised:
        tiny.openai.chat.completions.create(model="tiny", messages=QUESTION, top_p=2)
    assert raised.value.param == "top_p"
    with pytest.raises(openai.BadRequestError, match="context length"):
        tiny.openai.chat.completions.create(
            model="tiny", messages=QUESTION, max_tokens=5000, stream=True
        )


def test_a_wrong_key_raises_the_sdks_authentication_error(tiny_server):
    with tiny_server("--api-key", "right", "--threads", 1) as server:
        with pytest.raises(openai.AuthenticationError):
            server.openai.with_options(api_key="wrong").models.list()
        reply = server.openai.chat.completions.create(
            model=server.model, messages=QUESTION, max_tokens=2
        )
    assert reply.usage.completion_tokens == 2
