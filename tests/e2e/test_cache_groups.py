"""What Troupe promises of a cache holds for recurrent state, windows and latents too."""

import json
import shutil
import uuid

import pytest
from harness import FIXTURES, Server

# For each model, a number of blocks in which several choices can start, but not all of them finish.
TIGHT_BLOCKS = {
    "qwen3_5_moe": 30,
    "nemotron_h": 48,
    "lfm2": 12,
    "gemma4_e": 12,
    "gpt_oss": 12,
    "deepseek_v3": 12,
}
PROMPT = [(7 * i * i + i) % 97 + 3 for i in range(75)]
OUTPUT = 60
SEED = 100


def ask(server, **fields):
    """A new salt keeps the request away from any prefix that is cached."""
    request = {
        "prompt": PROMPT,
        "max_tokens": OUTPUT,
        "ignore_eos": True,
        "seed": SEED,
        "logprobs": 2,
        "return_token_ids": True,
        "cache_salt": uuid.uuid4().hex,
    }
    return server.complete(**request | fields)


def result(reply, index=0):
    choice = reply["choices"][index]
    return choice["token_ids"], choice["logprobs"]["token_logprobs"]


@pytest.fixture(scope="module", params=TIGHT_BLOCKS)
def folder(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / request.param
    shutil.copytree(FIXTURES / "models" / request.param, path)
    shutil.copy(FIXTURES / "tokenizers" / "llama3.json", path / "tokenizer.json")
    template = "{% for message in messages %}{{ message.content }}{% endfor %}"
    (path / "tokenizer_config.json").write_text(json.dumps({"chat_template": template}))
    return path


@pytest.fixture(scope="module")
def server(folder):
    with Server(folder, "--threads", 1) as running:
        yield running


@pytest.fixture(scope="module")
def alone(server):
    reply = ask(server)
    assert reply["metrics"]["cached_tokens"] == 0
    assert len(reply["choices"][0]["token_ids"]) == OUTPUT
    return result(reply)


def test_n_choices_compute_the_prompt_once_and_change_nothing(server, alone):
    reply = ask(server, n=4, seed=SEED - 2)
    assert reply["metrics"]["shared_prompt_tokens"] == 3 * len(PROMPT)
    assert result(reply, 2) == alone


def test_a_second_turn_hits_the_cache_and_changes_nothing(server, alone):
    salt = uuid.uuid4().hex
    ask(server, prompt=[*PROMPT[:58], 1, 1, 1], max_tokens=5, cache_salt=salt)
    reply = ask(server, cache_salt=salt)
    assert reply["metrics"]["cached_tokens"] == 48
    assert result(reply) == alone


def test_other_requests_chunks_and_threads_change_nothing(folder, alone):
    others = [PROMPT[i : 2 * i + 1] for i in range(9)]
    with Server(folder, "--max-num-batched-tokens", 13, "--threads", 2) as server:
        reply = ask(server, prompt=[*others, PROMPT], seed=SEED - len(others))
        assert result(reply, len(others)) == alone


def test_preemption_changes_nothing(folder, server):
    roomy = ask(server, n=4)
    flags = ["--admission-policy", "optimistic", "--threads", 1]
    with Server(folder, *flags, "--num-gpu-blocks-override", TIGHT_BLOCKS[folder.name]) as tight:
        reply = ask(tight, n=4)
    assert reply["metrics"]["num_preemptions"] > 0
    assert [result(reply, i) for i in range(4)] == [result(roomy, i) for i in range(4)]


def test_an_image_is_refused(server):
    part = {"type": "image_url", "image_url": {"url": "data:,"}}
    reply = server.http.post(
        "/v1/chat/completions", json={"messages": [{"role": "user", "content": [part]}]}
    )
    assert reply.status_code == 400
    assert "messages[0].content[0].type" in reply.text
