"""Writes a GGUF file of random weights, so that several servers can be timed on the same file.

    python tests/benchmarks/random_gguf.py tests/benchmarks/shapes/llama Q4_K_M llama.gguf

Each tensor gets the type that llama-quantize would give it. Its blocks are drawn from a small pool,
which takes seconds. Every token is ASCII, so no server meets broken UTF-8 in its own output.
"""

import argparse
import json
import logging
import sys
from functools import cache
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import gguf
import numpy as np
from gguf_cases import quantize
from gguf_conversion import head_size, write_gguf

POOL_WEIGHTS = 1 << 22
DEVIATION = 0.05  # As in the random blocks of the K types.
RANDOM = np.random.RandomState(0)


def attention_shapes(config):
    width, size = config["hidden_size"], head_size(config)
    queries, keys = size * config["num_attention_heads"], size * config["num_key_value_heads"]
    has_gate = "linear_key_head_dim" in config
    shapes = {
        "attn_q.weight": (queries * (1 + has_gate), width),
        "attn_k.weight": (keys, width),
        "attn_v.weight": (keys, width),
        "attn_output.weight": (width, queries),
    }
    if config["model_type"] != "llama":
        shapes |= {"attn_q_norm.weight": (size,), "attn_k_norm.weight": (size,)}
    return shapes


def delta_net_shapes(config):
    width, heads = config["hidden_size"], config["linear_num_value_heads"]
    values = heads * config["linear_value_head_dim"]
    channels = values + 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"]
    return {
        "attn_qkv.weight": (channels, width),
        "attn_gate.weight": (values, width),
        "ssm_alpha.weight": (heads, width),
        "ssm_beta.weight": (heads, width),
        "ssm_conv1d.weight": (channels, config["linear_conv_kernel_dim"]),
        "ssm_a": (heads,),
        "ssm_dt.bias": (heads,),
        "ssm_norm.weight": (config["linear_value_head_dim"],),
        "ssm_out.weight": (width, values),
    }


def mlp_shapes(config):
    width, count = config["hidden_size"], config.get("num_experts")
    size = config["moe_intermediate_size" if count else "intermediate_size"]
    shapes = {"ffn_gate": (size, width), "ffn_up": (size, width), "ffn_down": (width, size)}
    if not count:
        return {f"{name}.weight": shape for name, shape in shapes.items()}
    stacks = {f"{name}_exps.weight": (count, *shape) for name, shape in shapes.items()}
    return stacks | {"ffn_gate_inp.weight": (count, width)}


def tensor_shapes(config):
    vector = (config["hidden_size"],)
    shapes = {"token_embd.weight": (config["vocab_size"], *vector), "output_norm.weight": vector}
    mlp_norm = "post_attention_norm" if "linear_key_head_dim" in config else "ffn_norm"
    for layer, kind in enumerate(config["layer_types"]):
        own = attention_shapes(config) if kind == "full_attention" else delta_net_shapes(config)
        own |= {"attn_norm.weight": vector, f"{mlp_norm}.weight": vector} | mlp_shapes(config)
        shapes |= {f"blk.{layer}.{name}": shape for name, shape in own.items()}
    return shapes


def type_of(name, file_type, num_layers):
    if file_type == "Q8_0":
        return file_type
    if name == "token_embd.weight":  # Which is the head too.
        return "Q6_K"
    if file_type == "Q4_0":
        return file_type
    layer, eighth = int(name.split(".")[1]), num_layers // 8
    gets_more_bits = not eighth <= layer < 7 * num_layers // 8 or (layer - eighth) % 3 == 2
    return "Q6_K" if gets_more_bits and ("attn_v" in name or "ffn_down" in name) else "Q4_K"


@cache
def pool_of(name):
    """[blocks, bytes], and their type."""
    values = RANDOM.normal(0, DEVIATION, (1, POOL_WEIGHTS)).astype(np.float32)
    blocks, kind = quantize(values, name, RANDOM)
    return blocks.reshape(-1, gguf.GGML_QUANT_SIZES[kind][1]), kind


def random_tensor(name, shape, file_type, num_layers):
    if len(shape) == 1:
        return np.full(shape, -0.1 if name.endswith("ssm_a") else 1, np.float32)
    if "conv1d" in name or "gate_inp" in name:
        return RANDOM.normal(0, shape[-1] ** -0.5, shape).astype(np.float32)
    pool, kind = pool_of(type_of(name, file_type, num_layers))
    drawn = RANDOM.randint(len(pool), size=np.prod(shape) * len(pool) // POOL_WEIGHTS)
    return pool.take(drawn, axis=0).reshape(*shape[:-1], -1), kind


def read_config(folder):
    config = {"rms_norm_eps": 1e-6} | json.loads((folder / "config.json").read_text())
    interval = config.get("full_attention_interval", 1)
    config["layer_types"] = [
        "linear_attention" if (layer + 1) % interval else "full_attention"
        for layer in range(config["num_hidden_layers"])
    ]
    if interval > 1:
        config["rope_parameters"]["mrope_section"] = [11, 11, 10]
    return config


def add_keys(writer, file_type):
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{file_type}"])
    writer.add_bos_token_id(100)
    writer.add_eos_token_id(100)
    writer.add_add_bos_token(False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", type=Path, help="a folder of tests/benchmarks/shapes")
    parser.add_argument("type", choices=["Q4_0", "Q4_K_M", "Q8_0"])
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    logging.getLogger("gguf").setLevel(logging.ERROR)
    config = read_config(options.shape)
    tensors = {
        name: random_tensor(name, shape, options.type, config["num_hidden_layers"])
        for name, shape in tensor_shapes(config).items()
    }
    write_gguf(options.output, config, tensors, edit=lambda writer: add_keys(writer, options.type))


if __name__ == "__main__":
    main()
