"""Compares Troupe with llama.cpp on the same GGUF files.

    python tests/benchmarks/gguf_peer.py --programs FOLDER --text FILE

FOLDER has llama-quantize, llama-tokenize, llama-perplexity and llama-server. SmolLM2 is converted,
and quantized by llama-quantize; both programs must then give the same tokens for the text, and
perplexities within 1%. Before that, llama-server must get transformers' results from the tests'
tiny files, which shows that those follow its conventions. Exits with 1 on a difference.
"""

import argparse
import json
import logging
import math
import re
import socket
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import gguf
import httpx
import numpy as np
from gguf_cases import write_case
from gguf_conversion import add_vocabulary, convert_tensors, read_checkpoint, write_gguf
from harness import SMOLLM2, Server, wait_until
from huggingface_hub import snapshot_download

CHUNK = 512
TINY_CASES = [
    "F32",
    "gemma3",
    "gemma4",
    "gpt_oss",
    "ministral3",
    "qwen2",
    "qwen3",
    "qwen3_moe",
    "qwen3_5_moe",
]


def run(*command):
    done = subprocess.run([str(word) for word in command], capture_output=True, errors="replace")
    assert done.returncode == 0, done.stderr
    return done


def peer_logprobs(programs, path, tokens):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    flags = ["--host", "127.0.0.1", "--port", str(port), "-t", "1", "-np", "1", "-fa", "off"]
    flags += ["-ctk", "f32", "-ctv", "f32", "--log-disable"]
    server = subprocess.Popen([programs / "llama-server", "-m", path, *flags])

    def is_ready():
        assert server.poll() is None, f"llama-server refuses {path}"
        try:
            return http.get("/health").is_success
        except httpx.ConnectError:
            return False

    def logprob(at):
        body = {"prompt": tokens[:at], "n_predict": 1, "n_probs": 101, "cache_prompt": False}
        (drawn,) = http.post("/completion", json=body).json()["completion_probabilities"]
        return next(top["logprob"] for top in drawn["top_logprobs"] if top["id"] == tokens[at])

    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120) as http:
            wait_until(is_ready, timeout=120)
            return [logprob(at) for at in range(1, len(tokens))]
    finally:
        server.kill()
        server.wait()


def check_tiny_case(programs, folder, case):
    """In float32, since llama.cpp rounds what it multiplies with a quantized matrix."""
    tokens, expected = write_case(folder / "tiny.gguf", case, dequantized=True)
    errors = np.abs(np.subtract(peer_logprobs(programs, folder / "tiny.gguf", tokens), expected))
    print(f"{case}: llama.cpp is within {errors.max():.5f} of transformers", flush=True)
    return errors.max() < 0.005  # Its GELU is in float16.


def convert_smollm2(path):
    folder = Path(
        snapshot_download(
            SMOLLM2, allow_patterns=["*.safetensors", "*config.json", "tokenizer.json"]
        )
    )
    config, tensors = read_checkpoint(folder)

    def add_tokenizer(writer):
        add_vocabulary(
            writer, json.loads((folder / "tokenizer.json").read_text()), "gpt2", "smollm"
        )
        gguf.SpecialVocab(folder).add_to_gguf(writer, quiet=True)

    stored = {
        name: values.astype(np.float16) if values.ndim > 1 else values
        for name, values in convert_tensors(config, tensors).items()
    }
    return write_gguf(path, config, stored, edit=add_tokenizer)


def perplexity(server, tokens, num_chunks):
    """As llama-perplexity has it: of the tokens after the middle one of each chunk."""
    logprobs = []
    for start in range(0, num_chunks * CHUNK, CHUNK):
        reply = server.complete(
            prompt=tokens[start : start + CHUNK], echo=True, logprobs=0, max_tokens=0
        )
        logprobs += reply["choices"][0]["logprobs"]["token_logprobs"][CHUNK // 2 + 1 :]
    return math.exp(-statistics.fmean(logprobs))


def check_smollm2(options, source, kind):
    programs, path = options.programs, source.with_name("quantized.gguf")
    run(programs / "llama-quantize", source, path, kind, 1)
    inputs = ["-m", path, "-f", options.text, "--no-escape"]
    their_tokens = json.loads(run(programs / "llama-tokenize", *inputs, "--ids").stdout)
    sizes = ["-c", CHUNK, "-b", CHUNK, "--chunks", options.chunks, "-t", 1]
    done = run(programs / "llama-perplexity", *inputs, *sizes)
    theirs = float(re.search(r"PPL = ([\d.]+)", done.stdout + done.stderr)[1])
    with Server(path, "--threads", 1) as server:
        tokens = server.post("/tokenize", prompt=options.text.read_bytes().decode())["tokens"]
        ours = perplexity(server, tokens, options.chunks)
    print(
        f"{kind}: {len(tokens)} tokens {'agree' if tokens == their_tokens else 'DIFFER'}; "
        f"perplexity {ours:.3f} here and {theirs:.3f} in llama.cpp ({ours / theirs - 1:+.2%})",
        flush=True,
    )
    return tokens == their_tokens and abs(ours / theirs - 1) < 0.01


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, required=True)
    parser.add_argument("--text", type=Path, required=True, help="UTF-8, of 1024 tokens or more")
    parser.add_argument("--chunks", type=int, default=2)
    parser.add_argument("--types", nargs="*", default=["Q8_0", "Q4_K_M", "IQ4_XS"])
    parser.add_argument("--tiny", nargs="*", default=TINY_CASES)
    options = parser.parse_args()
    logging.getLogger("gguf").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        results = [check_tiny_case(options.programs, folder, case) for case in options.tiny]
        if options.types:
            source = convert_smollm2(folder / "F16.gguf")
            results += [check_smollm2(options, source, kind) for kind in options.types]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
