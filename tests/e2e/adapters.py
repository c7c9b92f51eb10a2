"""Adapters for tests: the recorded ones, and random ones for any Llama."""

import json
import random
import shutil

from harness import FIXTURES
from scripted_model import write_safetensors

ADAPTERS = FIXTURES / "lora"
LOAD = "/v1/load_lora_adapter"
UNLOAD = "/v1/unload_lora_adapter"


def expected_of(adapter):
    """Its model's name, some tokens, and the logprobs that PEFT gives them."""
    return json.loads((ADAPTERS / adapter / "expected.json").read_text())


def copy_model(folder, name="llama", kind="models"):
    shutil.copytree(FIXTURES / kind / name, folder, dirs_exist_ok=True)
    shutil.copy(FIXTURES / "tokenizers" / "llama3.json", folder / "tokenizer.json")
    return folder


def lora_flags(**paths):
    return ["--enable-lora", "--lora-modules", *(f"{name}={path}" for name, path in paths.items())]


def prompt_logprobs(server, model, tokens):
    reply = server.complete(model=model, prompt=tokens, echo=True, logprobs=0, max_tokens=0)
    return reply["choices"][0]["logprobs"]["token_logprobs"][1:]


def random_tensors(config, rank, seed=0, size=0.05):
    """For every linear module of the layers of a Llama with this config."""
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    head = config.get("head_dim") or hidden // config["num_attention_heads"]
    queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    shapes = {
        "self_attn.q_proj": (queries, hidden),
        "self_attn.k_proj": (keys, hidden),
        "self_attn.v_proj": (keys, hidden),
        "self_attn.o_proj": (hidden, queries),
        "mlp.gate_proj": (inner, hidden),
        "mlp.up_proj": (inner, hidden),
        "mlp.down_proj": (hidden, inner),
    }
    dice = random.Random(seed)
    levels = [size * step / 100 for step in range(-100, 101)]
    return {
        f"base_model.model.model.layers.{layer}.{module}.lora_{factor}.weight": (
            shape,
            dice.choices(levels, k=shape[0] * shape[1]),
        )
        for layer in range(config["num_hidden_layers"])
        for module, (outputs, inputs) in shapes.items()
        for factor, shape in [("A", [rank, inputs]), ("B", [outputs, rank])]
    }


def write_adapter(folder, tensors, rank, **fields):
    folder.mkdir(parents=True, exist_ok=True)
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": rank, "target_modules": "all-linear"}
    (folder / "adapter_config.json").write_text(json.dumps(config | fields))
    write_safetensors(folder / "adapter_model.safetensors", tensors)
    return folder
