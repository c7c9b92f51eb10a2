"""Real checkpoints agree with tokenizers, and with the results recorded from transformers."""

import json
import math
import random
import statistics
from pathlib import Path

import pytest
from harness import FIXTURES, SMOLLM2, Server
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REAL = FIXTURES / "real"
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
REFERENCES = [json.loads(file.read_text()) for file in sorted(REAL.glob("*.logprobs.json"))]
PIECES = [
    *[
        " ",
        "  ",
        "\t",
        "\n",
        "\r\n",
        "\u00a0",
        "\u2003",
        "\u3000",
        "\u200b",
        "\x00",
        "\x1c",
        "\x85",
    ],
    *[
        "the",
        "Ferry",
        "'s",
        "'LL",
        "n't",
        "7",
        "2048",
        "3.14",
        "٣٤",
        "Ⅳ",
        "½",
        "_",
        "->",
        "...",
        "\\",
    ],
    *[
        "é",
        "e\u0301",
        "ß",
        "İ",
        "море",
        "θάλασσα",
        "海",
        "うみ",
        "바다",
        "بحر",
        "ים",
        "समुद्र",
        "ทะเล",
    ],
    *["🌊", "👩🏽‍✈️", "🇮🇸", "\ufffd", "\U0010ffff", "<|endoftext|>", "<|im_start|>", "<|im_"],
]


def varied_texts():
    yield (REAL / "passage.txt").read_text()
    yield from json.loads((FIXTURES / "tokenizers" / "texts.json").read_text())
    yield from ("a" + run * 3000 + "b" for run in [" ", "\n", " \t", "9", "=", "海"])
    draw = random.Random(1)
    yield from ("".join(draw.choices(PIECES, k=40)) for _ in range(150))


@pytest.fixture(scope="module", params=REFERENCES, ids=lambda reference: reference["model"])
def reference(request):
    return request.param


@pytest.fixture(scope="module")
def server(reference, smollm2):
    if reference["model"] == SMOLLM2:
        yield smollm2
    else:
        with Server(reference["model"]) as server:
            yield server


def file_of(model, name):
    return Path(model, name) if Path(model).is_dir() else Path(hf_hub_download(model, name))


def logprobs_of(server, reference):
    reply = server.complete(prompt=reference["tokens"], echo=True, logprobs=0, max_tokens=0)
    return reply["choices"][0]["logprobs"]["token_logprobs"][1:]


def logprob_errors(server, reference):
    logprobs = logprobs_of(server, reference)
    errors = [abs(a - b) for a, b in zip(logprobs, reference["logprobs"], strict=True)]
    assert len(errors) == 1000
    print(f"{server.model}: mean error {statistics.mean(errors):.6f}, largest {max(errors):.6f}")
    return errors


def test_token_ids_and_their_text_equal_those_of_tokenizers(server, reference):
    tokenizer = Tokenizer.from_file(str(file_of(reference["model"], "tokenizer.json")))
    for text in varied_texts():
        ids = tokenizer.encode(text).ids
        reply = server.post("/tokenize", prompt=text)
        assert (reply["tokens"], reply["count"]) == (ids, len(ids)), repr(text)
        decoded = tokenizer.decode(ids, skip_special_tokens=False)
        assert server.post("/detokenize", tokens=ids)["prompt"] == decoded


def test_float32_logprobs_are_within_a_thousandth_of_transformers(reference):
    with Server(reference["model"], "--dtype", "float32") as server:
        assert max(logprob_errors(server, reference)) < 0.001


def test_default_logprobs_are_close_to_those_of_transformers_on_average(server, reference):
    # Where products take bf16 inputs, the bound is half of what transformers loses in bfloat16.
    config = json.loads(file_of(reference["model"], "config.json").read_text())
    is_bf16 = (config.get("dtype") or config.get("torch_dtype")) == "bfloat16"
    is_rounded = is_bf16 and "BF16 extension" in server.log
    assert statistics.mean(logprob_errors(server, reference)) < (0.018 if is_rounded else 0.01)


def test_int8_perplexity_is_within_a_hundredth_of_transformers(server, reference):
    with Server(reference["model"], "--quantization", "int8") as quantized:
        logprobs = logprobs_of(quantized, reference)
    assert logprobs != logprobs_of(server, reference)
    ratio = math.exp(statistics.mean(reference["logprobs"]) - statistics.mean(logprobs))
    assert ratio == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("case", json.loads((REAL / "chats.json").read_text()))
def test_chat_prompts_equal_those_of_transformers(smollm2, case):
    tokens = smollm2.post("/tokenize", **case["request"])["tokens"]
    assert smollm2.post("/detokenize", tokens=tokens)["prompt"] == case["text"]
    assert tokens == case["tokens"]
    chat = smollm2.post(
        "/v1/chat/completions", max_tokens=1, return_token_ids=True, **case["request"]
    )
    assert chat["prompt_token_ids"] == case["tokens"]


@pytest.mark.parametrize("case", json.loads((REAL / "smolvlm_chats.json").read_text()))
def test_a_multimodal_checkpoint_builds_the_chat_prompt_of_transformers(case):
    with Server(SMOLVLM) as server:
        chat = server.post(
            "/v1/chat/completions", max_tokens=1, return_token_ids=True, **case["request"]
        )
    assert chat["prompt_token_ids"] == case["tokens"]
