"""Copies of the tiny checkpoints in which some weights are multiplied."""

import json
import struct
from array import array

from harness import write_checkpoint
from scripted_model import write_safetensors

FATAL_TOKEN = 7


def read_bfloat16_tensors(path):
    data = path.read_bytes()
    (length,) = struct.unpack_from("<Q", data)
    header = json.loads(data[8 : 8 + length])
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in header.items():
        assert entry["dtype"] == "BF16"
        start, end = (8 + length + offset for offset in entry["data_offsets"])
        widened = array("I", [half << 16 for half in array("H", data[start:end])])
        tensors[name] = (entry["shape"], list(array("f", widened.tobytes())))
    return tensors


def write_scaled_llama(folder, row=None, **factors):
    """Saved in float32. `v_proj=2` doubles that matrix in every layer, or only its one `row`."""
    write_checkpoint(folder, [chr(0x21 + index) for index in range(94)] + list("ĀāĂăĄąĆ"))
    for path in folder.glob("*.safetensors"):
        tensors = read_bfloat16_tensors(path)
        for name, (shape, values) in tensors.items():
            part = slice(None) if row is None else slice(row * shape[-1], (row + 1) * shape[-1])
            values[part] = [x * factors.get(name.split(".")[-2], 1) for x in values[part]]
        write_safetensors(path, tensors)
    return folder


def write_llama_with_a_fatal_token(folder):
    """The squares of that token's embedding overflow float32. Other texts are as they were."""
    return write_scaled_llama(folder, row=FATAL_TOKEN, embed_tokens=1e30)
