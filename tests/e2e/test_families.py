"""Each family's tiny checkpoint, served whole, against the results recorded from transformers."""

import json
import shutil

import pytest
from harness import FIXTURES, Server, failure_of

MODELS = FIXTURES / "models"
TOKENIZERS = FIXTURES / "tokenizers"
FLAGS = ["--dtype", "float32", "--threads", 1]


def checkpoint(folder, model, tokenizer):
    shutil.copytree(MODELS / model, folder, dirs_exist_ok=True)
    shutil.copy(TOKENIZERS / f"{tokenizer}.json", folder / "tokenizer.json")
    return json.loads((folder / "expected.json").read_text())


def prompt_logprobs(server, tokens):
    reply = server.complete(prompt=tokens, echo=True, logprobs=0, max_tokens=0)
    return reply["choices"][0]["logprobs"]["token_logprobs"][1:]


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize(
    ("model", "tokenizer"),
    [
        ("mistral", "mistral"),
        ("qwen2", "qwen2"),
        ("qwen3", "qwen2"),
        ("gemma3", "gemma"),
        ("phi3", "phi3"),
        ("opt", "gpt2"),
        ("qwen3_vl", "qwen2"),
        ("mistral3_ministral3", "tekken"),
        ("mixtral", "mistral"),
        ("qwen3_5_moe_hub", "qwen2"),
        ("lfm2", "llama3"),
        ("nemotron_h_hub", "tekken"),
        ("gemma4_e_hub", "gemma"),
        ("gemma4_moe", "gemma"),
        ("gpt_oss", "llama3"),
        ("kimi_k25_hub", "llama3"),
    ],
)
def test_logprobs_and_greedy_tokens_equal_those_of_transformers(tmp_path, model, tokenizer, ranks):
    expected = checkpoint(tmp_path, model, tokenizer)
    tokens = expected["tokens"]
    flags = ["--tensor-parallel-size", ranks, "--max-num-batched-tokens", 32]
    with Server(tmp_path, *FLAGS, *flags) as server:
        assert prompt_logprobs(server, tokens) == pytest.approx(expected["logprobs"], abs=1e-4)
        # The later prompts find cached blocks, of which some lie before the sliding window.
        for length in [20, 50, 90]:
            reply = server.complete(
                prompt=tokens[:length], max_tokens=1, temperature=0, return_token_ids=True
            )
            assert reply["choices"][0]["token_ids"] == [expected["likeliest"][length - 1]]


def test_longrope_serves_the_original_context_unless_a_longer_one_is_asked_for(tmp_path):
    expected = checkpoint(tmp_path, "phi3_long", "phi3")
    with Server(tmp_path, *FLAGS) as server:
        assert server.get("/v1/models")["data"][0]["max_model_len"] == 40
        assert "--max-model-len allows up to 160" in server.log
        logprobs = prompt_logprobs(server, expected["tokens"][:39])
        assert logprobs == pytest.approx(expected["short_logprobs"][:38], abs=1e-4)
    with Server(tmp_path, *FLAGS, "--max-model-len", 160) as server:
        logprobs = prompt_logprobs(server, expected["tokens"])
        assert logprobs == pytest.approx(expected["logprobs"], abs=1e-4)


def test_opt_is_served_from_vocab_json_and_merges_txt(tmp_path):
    for name in ["vocab.json", "merges.txt"]:
        shutil.copy(TOKENIZERS / name, tmp_path)
    for name, value in json.loads((TOKENIZERS / "opt.files.json").read_text()).items():
        (tmp_path / name).write_text(json.dumps(value))
    expected = json.loads((TOKENIZERS / "opt.expected.json").read_text())
    config = json.loads((MODELS / "opt" / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"vocab_size": expected["size"]}))
    text = json.loads((TOKENIZERS / "texts.json").read_text())[3]
    with Server(tmp_path, "--load-format", "dummy", *FLAGS) as server:
        reply = server.complete(prompt=text, max_tokens=1, return_token_ids=True)
    assert reply["choices"][0]["prompt_token_ids"] == expected["framed"][3]


def test_a_mamba_layer_that_lacks_its_last_tensor_is_refused_by_name(tmp_path):
    checkpoint(tmp_path, "nemotron_h_hub", "tekken")
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(weights.read_bytes().replace(b"out_proj", b"out_gone"))
    assert "out_proj" in failure_of(Server(tmp_path, *FLAGS))
