"""Runs agent frameworks, with their default settings, against a scripted model. CI does not run it.

    pip install -r tests/clients/agents-requirements.txt
    unshare --net python tests/clients/check_agents.py [agents] [pydantic-ai] [langchain] [litellm]

Each must call a tool and read the answer that its result leads to, whole and streamed. It runs only
where loopback is the one network interface, so that nothing that a client reports can leave.
"""

import asyncio
import fcntl
import json
import os
import socket
import struct
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from weather_model import ANSWER, AS_JSON, ONE_CALL, TYPED, Place, WeatherModel

NAME = "sky"
KEY = "secret"
os.environ |= {
    "OPENAI_API_KEY": KEY,
    "HOSTED_VLLM_API_KEY": KEY,
    "ANTHROPIC_API_KEY": KEY,
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "no_proxy": "127.0.0.1",
}


class Trial:
    """The question, the tool, and the check of how it went."""

    def __init__(self, model):
        self.model = model
        self.question = model.cue(ONE_CALL)
        self.too_long = self.question * 100
        self._cities = []

    def tool(self, leads_to=ANSWER):
        def weather(city: str) -> str:
            """Looks at the sky."""
            self._cities.append(city)
            return self.model.cue(leads_to)

        return weather

    def check(self, title, answer, expected=ANSWER):
        assert (self._cities, answer) == (["Oslo"], expected), (title, self._cities, answer)
        self._cities.clear()
        print(f"{title}: called the tool and read the answer")

    def check_overflow(self, title, error, ask):
        try:
            ask(self.too_long)
        except error:
            print(f"{title}: raised {error.__name__}")
        else:
            raise AssertionError(f"{title} took a prompt that is too long")


async def check_agents(trial):
    from agents import Agent, Runner, function_tool

    agent = Agent("Forecaster", model=NAME, tools=[function_tool(trial.tool())])
    trial.check("Agents SDK", (await Runner.run(agent, trial.question)).final_output)
    run = Runner.run_streamed(agent, trial.question)
    async for _ in run.stream_events():
        pass
    trial.check("Agents SDK, streamed", run.final_output)
    agent = agent.clone(tools=[function_tool(trial.tool(TYPED))], output_type=Place)
    answer = (await Runner.run(agent, trial.question)).final_output
    trial.check("Agents SDK, typed", answer, Place.model_validate_json(AS_JSON))


async def check_pydantic_ai(trial):
    from pydantic_ai import Agent

    for provider in ["openai", "openai-chat", "anthropic"]:
        agent = Agent(f"{provider}:{NAME}", tools=[trial.tool()])
        trial.check(f"pydantic-ai, {provider}", (await agent.run(trial.question)).output)
        async with agent.run_stream(trial.question) as run:
            trial.check(f"pydantic-ai, {provider}, streamed", await run.get_output())


async def check_langchain(trial):
    from langchain.agents import create_agent
    from langchain_anthropic import ChatAnthropic
    from langchain_core.exceptions import ContextOverflowError
    from langchain_openai import ChatOpenAI

    for title, chat in {
        "LangChain, chat": ChatOpenAI(model=NAME),
        "LangChain, responses": ChatOpenAI(model=NAME, use_responses_api=True),
        "LangChain, anthropic": ChatAnthropic(model=NAME),
    }.items():
        agent = create_agent(chat, [trial.tool()])
        state = {"messages": [("user", trial.question)]}
        trial.check(title, agent.invoke(state)["messages"][-1].text)
        parts = agent.stream(state, stream_mode="messages")
        text = "".join(part.text for part, source in parts if source["langgraph_node"] == "model")
        trial.check(f"{title}, streamed", text)
        trial.check_overflow(title, ContextOverflowError, chat.invoke)


async def check_litellm(trial):
    import litellm

    function = {"name": "weather", "parameters": Place.model_json_schema()}

    def ask(model, messages, stream=False):
        tools = [{"type": "function", "function": function}]
        reply = litellm.completion(model, messages, tools=tools, stream=stream)
        return (litellm.stream_chunk_builder(list(reply)) if stream else reply).choices[0].message

    for provider in ["openai", "hosted_vllm", "openai/responses", "anthropic"]:
        model = f"{provider}/{NAME}"
        for stream in [False, True]:
            messages = [{"role": "user", "content": trial.question}]
            messages.append(ask(model, messages, stream))
            (call,) = messages[-1].tool_calls
            result = trial.tool()(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
            title = f"LiteLLM, {provider}{', streamed' if stream else ''}"
            trial.check(title, ask(model, messages, stream).content)
        trial.check_overflow(
            f"LiteLLM, {provider}",
            litellm.ContextWindowExceededError,
            lambda text, model=model: ask(model, [{"role": "user", "content": text}]),
        )


def raise_loopback():
    """In a new network namespace it is down. This is `ip link set lo up`."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("run this under `unshare --net`, where only loopback can be reached")
    set_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sh22x", b"lo", up))


async def main(names):
    checks = {"agents": check_agents, "pydantic-ai": check_pydantic_ai}
    checks |= {"langchain": check_langchain, "litellm": check_litellm}
    with tempfile.TemporaryDirectory() as folder:
        model = WeatherModel(Path(folder))
        with model.serve("--served-model-name", NAME, "--api-key", KEY) as server:
            os.environ["ANTHROPIC_BASE_URL"] = server.url
            os.environ["OPENAI_BASE_URL"] = os.environ["HOSTED_VLLM_API_BASE"] = f"{server.url}/v1"
            for name in names or checks:
                await checks[name](Trial(model))


if __name__ == "__main__":
    raise_loopback()
    asyncio.run(main(sys.argv[1:]))
