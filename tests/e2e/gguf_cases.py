"""Quantized GGUF models that are made from a seed, so only their shapes and results are stored.

tests/fixtures/gguf/make.py records what transformers computes from the dequantized weights.
"""

import json
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType
from gguf_conversion import convert_tensors, write_gguf

RECORDED = Path(__file__).resolve().parents[1] / "fixtures" / "gguf"
TYPES = ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "MXFP4"]
# The package cannot make these, so their blocks are random: the bytes where a block's float16
# scales are, and sizes of those that give weights of about 0.05.
RANDOM_BLOCKS = {
    "Q2_K": {80: 4e-3, 82: 6e-3},
    "Q3_K": {108: 1e-3},
    "Q4_K": {0: 1.6e-4, 2: 1.2e-3},
    "Q5_K": {0: 8e-5, 2: 1.24e-3},
    "Q6_K": {208: 4e-5},
    "IQ4_NL": {0: 7e-4},
    "IQ4_XS": {0: 4e-5},
}
TYPES += RANDOM_BLOCKS

# A model, and the types that its matrices take in turn.
CASES = {kind: ("llama", [kind]) for kind in TYPES} | {
    "mixed": ("llama", ["Q6_K", "Q4_K", "F16", "Q5_0", "IQ4_XS", "Q8_0", "BF16"]),
    "gemma3": ("gemma3", ["Q4_0", "Q8_0"]),
    "gemma4": ("gemma4", ["Q5_1", "Q8_0", "Q4_0"]),
    "gpt_oss": ("gpt_oss", ["MXFP4"]),
    "qwen2": ("qwen2", ["Q4_0", "Q5_0"]),
    "qwen3": ("qwen3", ["Q8_0", "Q4_1"]),
    "ministral3": ("ministral3", ["Q8_0"]),
    "qwen3_moe": ("qwen3_moe", ["Q4_1", "IQ4_NL"]),
    "qwen3_5_moe_k": ("qwen3_5_moe", ["Q5_K"]),
    "qwen3_5_moe": ("qwen3_5_moe", ["Q8_0"]),
}


def random_tensors(shapes):
    random = np.random.RandomState(0)  # Its series never changes.
    tensors = {}
    for name, shape in shapes.items():
        mean, deviation = (0.5, 0.2) if len(shape) == 1 else (0, shape[-1] ** -0.5)
        tensors[name] = random.normal(mean, deviation, shape).astype(np.float32)
    return tensors


def quantize(values, name, random):
    kind = GGMLQuantizationType[name]
    size, num_bytes = gguf.GGML_QUANT_SIZES[kind]
    if values.shape[-1] % size != 0:
        return quantize(values, "Q8_0", random)
    if name not in RANDOM_BLOCKS:
        return gguf.quantize(np.ascontiguousarray(values), kind), kind
    blocks = random.randint(256, size=(values.size // size, num_bytes), dtype=np.uint8)
    signs = random.choice([-1, 1], (len(blocks), 1))
    factors = signs * random.uniform(0.5, 1.5, signs.shape)
    for at, scale in RANDOM_BLOCKS[name].items():
        blocks[:, at : at + 2] = (scale * factors).astype(np.float16).view(np.uint8)
    return blocks.reshape(*values.shape[:-1], -1), kind


def stored_tensors(config, tensors, types):
    """As in real files, only the large matrices are quantized."""
    random = np.random.RandomState(1)
    stored = convert_tensors(config, tensors)
    for index, name in enumerate(sorted(stored)):
        is_small = stored[name].ndim == 1 or any(w in name for w in ["bias", "conv1d", "gate_inp"])
        if not is_small:
            stored[name] = quantize(stored[name], types[index % len(types)], random)
    return stored


def write_case(path, case, dequantized=False):
    """Returns the tokens, and transformers' logprobs for all but the first."""
    model, types = CASES[case]
    recorded = json.loads((RECORDED / f"{model}.json").read_text())
    config = recorded["config"]
    tensors = stored_tensors(config, random_tensors(recorded["shapes"]), types)
    if dequantized:
        tensors = {
            n: gguf.dequantize(*t) if isinstance(t, tuple) else t for n, t in tensors.items()
        }
    write_gguf(path, config, tensors)
    return recorded["tokens"], recorded["logprobs"][case]
