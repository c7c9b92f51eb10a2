"""A real GPT-2 checkpoint whose weights make it say what a test wants.

Its layers add nothing, and the embedding of each position points at the token that is to follow.
So the length of a prompt chooses a script. `</s>` ends each one.
"""

import json
import struct
from array import array

from harness import FIXTURES
from tokenizers import Tokenizer

BITS = 16
WIDTH = 2 * BITS
PAD = "<pad>"
END = "</s>"
CHAT_TEMPLATE = (
    "{{ messages[0].content }}"
    "{{ '<think>\n' if opens else '</think>\n' if enable_thinking is false else '\n\n' }}"
)


def code_of(token):
    """Its mean is 0 and its variance 1, so a layer norm leaves it as it is."""
    signs = [1.0 if token >> bit & 1 else -1.0 for bit in range(BITS)]
    return signs + [-sign for sign in signs]


def write_safetensors(path, tensors):
    """`tensors` has a shape and its values for each name."""
    header, data = {}, b""
    for name, (shape, values) in tensors.items():
        start, data = len(data), data + array("f", values).tobytes()
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


class ScriptedModel:
    def __init__(self, folder, scripts, gain=10.0, special=(), first_start=3):
        """`gain` scales every logit. `<tool_call>` is a special token, as it is for some models,
        and so are those in `special`. No script starts before `first_start`."""
        self.folder = folder
        self.tokenizer = Tokenizer.from_file(str(FIXTURES / "tokenizers" / "smollm2.json"))
        self.tokenizer.add_special_tokens([PAD, END, "<tool_call>", "<|python_tag|>", *special])
        plain = ["</tool_call>", "<think>", "</think>"]
        self.tokenizer.add_tokens([token for token in plain if token not in special])
        self._starts = {}
        tokens = self.encode(PAD * first_start)
        for script in scripts:
            self._starts[script] = len(tokens)
            tokens += self.encode(script + END)
        tokens += self.encode(END) * 200
        self._write(tokens, gain)

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def start_of(self, script):
        """The number of tokens in a prompt that is answered with `script`."""
        return self._starts[script]

    def messages(self, script, ending="\n\n"):
        """The chat that is answered with `script`, if the template ends the prompt so."""
        padding = self._starts[script] - len(self.encode(ending))
        return [{"role": "user", "content": PAD * padding}]

    def _write(self, tokens, gain):
        vocabulary, positions = self.tokenizer.get_vocab_size(), len(tokens) - 1
        tensors = {
            "wte.weight": ([vocabulary, WIDTH], [x for t in range(vocabulary) for x in code_of(t)]),
            "wpe.weight": ([positions, WIDTH], [100 * x for t in tokens[1:] for x in code_of(t)]),
            "ln_f.weight": ([WIDTH], [gain] * WIDTH),
            "ln_f.bias": ([WIDTH], [0] * WIDTH),
        }
        for name in ["ln_1", "ln_2"]:
            tensors[f"h.0.{name}.weight"] = tensors[f"h.0.{name}.bias"] = tensors["ln_f.bias"]
        for name in ["attn.c_attn", "attn.c_proj", "mlp.c_fc", "mlp.c_proj"]:
            outputs = 3 * WIDTH if name == "attn.c_attn" else WIDTH
            tensors[f"h.0.{name}.weight"] = ([WIDTH, outputs], [0] * WIDTH * outputs)
            tensors[f"h.0.{name}.bias"] = ([outputs], [0] * outputs)
        write_safetensors(self.folder / "model.safetensors", tensors)

        config = {"model_type": "gpt2", "vocab_size": vocabulary, "n_positions": positions}
        config |= {"n_embd": WIDTH, "n_inner": WIDTH, "n_layer": 1, "n_head": 1}
        (self.folder / "config.json").write_text(json.dumps(config))
        (self.folder / "tokenizer_config.json").write_text(
            json.dumps({"chat_template": CHAT_TEMPLATE, "eos_token": END})
        )
        self.tokenizer.save(str(self.folder / "tokenizer.json"))
