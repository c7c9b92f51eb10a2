"""Turns some of the quantized fixtures into plain float32 checkpoints, by each format's rules."""

import json
import shutil

import numpy as np
from scripted_model import write_safetensors

TYPES = {"F32": "f4", "F16": "f2", "BF16": "u2", "I64": "i8", "I32": "u4", "I8": "i1"}
FP4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])
FP8 = np.array(
    [m / 512 if e == 0 else (8 + m) * 2.0**e / 1024 for e in range(16) for m in range(8)]
)
AWQ_ORDER = [0, 4, 1, 5, 2, 6, 3, 7]


def read_tensors(path):
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    for name, entry in json.loads(content[8:start]).items():
        if name == "__metadata__":
            continue
        first, end = entry["data_offsets"]
        values = np.frombuffer(
            content[start + first : start + end], TYPES.get(entry["dtype"], "u1")
        )
        if entry["dtype"] == "BF16":
            values = (values.astype("u4") << 16).view("f4")
        elif entry["dtype"] == "F8_E4M3":
            values = np.concatenate([FP8, -FP8])[values]
        yield name, values.reshape(entry["shape"])


def unpack(words, bits=4, order=slice(None)):
    """Along each row, from the low bits up."""
    shifts = np.arange(0, 8 * words.itemsize, bits)[order]
    return (words[..., None].astype(int) >> shifts & (1 << bits) - 1).reshape(len(words), -1)


def spread(blocks, shape):
    return np.kron(blocks, np.ones(np.array(shape) // blocks.shape))


def matrix_of(parts):
    if "g_idx" in parts:  # GPTQ stores each zero point less one.
        groups = parts["g_idx"]
        codes = unpack(parts["qweight"].T).T - (unpack(parts["qzeros"])[groups] + 1) % 16
        return (codes * parts["scales"][groups]).T
    if "qweight" in parts:
        codes, zeros = (unpack(parts[key], order=AWQ_ORDER) for key in ["qweight", "qzeros"])
        return ((codes - spread(zeros, codes.shape)) * spread(parts["scales"], codes.shape)).T
    scales = parts["weight_scale"]
    if "weight" in parts:
        codes = parts["weight"]
    elif "weight_shape" in parts:
        rows, columns = parts["weight_shape"]
        bits = 32 * parts["weight_packed"].shape[1] // columns
        codes, zeros = unpack(parts["weight_packed"], bits), 1 << bits - 1
        if "weight_zero_point" in parts:
            zeros = spread(unpack(parts["weight_zero_point"].T, bits).T[:rows], codes.shape)
        codes = codes - zeros
    else:
        codes = FP4[unpack(parts["weight_packed"])]
        is_mx = "weight_global_scale" not in parts
        scales = 2 ** (scales - 127.0) if is_mx else scales / parts["weight_global_scale"]
    return codes * spread(scales, codes.shape)


def write_dequantized(source, folder):
    shutil.copytree(source, folder)
    config = json.loads((source / "config.json").read_text())
    del config["quantization_config"]
    (folder / "config.json").write_text(json.dumps(config))
    modules, tensors = {}, {}
    for name, values in read_tensors(source / "model.safetensors"):
        module, key = name.rsplit(".", 1)
        modules.setdefault(module, {})[key] = values
    for module, parts in modules.items():
        if "bias" in parts:
            tensors[f"{module}.bias"] = parts.pop("bias")
        tensors[f"{module}.weight"] = parts["weight"] if len(parts) == 1 else matrix_of(parts)
    flat = {name: (values.shape, values.ravel().tolist()) for name, values in tensors.items()}
    write_safetensors(folder / "model.safetensors", flat)
    return folder
