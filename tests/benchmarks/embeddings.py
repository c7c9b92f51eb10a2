"""Times the embedding of 512 mixed sentences: Troupe, sentence-transformers and ONNX Runtime.

    python tests/benchmarks/embeddings.py [--rounds N] [TROUPE_FLAG...]

It needs sentence-transformers and onnxruntime beside the tests' packages. All three run
all-MiniLM-L6-v2 in float32 on the cores that this process may use, from text to vectors, and take
turns. Troupe gets one request over HTTP. The others get batches of 32 that are sorted by length,
which is the default of sentence-transformers. Exits with 1 if the vectors differ by 0.001.
"""

import argparse
import base64
import os
import random
import re
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import numpy as np
import onnxruntime
import torch
from harness import Server
from huggingface_hub import hf_hub_download
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ONNX_MODEL = "Xenova/all-MiniLM-L6-v2"
LICENSES = ["Apache-2.0", "Artistic", "CC0-1.0", "GFDL-1.3", "GPL-3", "LGPL-2.1", "MPL-2.0"]
BATCH = 32


def mixed_sentences():
    """From headings to long clauses, out of the licences that Debian installs."""
    text = "\n\n".join(Path("/usr/share/common-licenses", name).read_text() for name in LICENSES)
    pieces = {" ".join(piece.split()) for piece in re.split(r"(?<=[.!?])\s+|\n\n", text)}
    sentences = [piece for piece in pieces if 2 <= len(piece.split()) <= 120 and "**" not in piece]
    return random.Random(0).sample(sorted(sentences), 512)


def troupe_embedder(server):
    def embed(texts):
        data = server.post("/v1/embeddings", input=texts, encoding_format="base64")["data"]
        return np.stack([np.frombuffer(base64.b64decode(d["embedding"]), "<f4") for d in data])

    return embed


def onnx_embedder(threads):
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(hf_hub_download(ONNX_MODEL, "onnx/model.onnx"), options)
    tokenizer = Tokenizer.from_file(hf_hub_download(ONNX_MODEL, "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.enable_padding()

    def embed(texts):
        order = np.argsort([len(text) for text in texts])
        vectors = np.empty((len(texts), 384), np.float32)
        for batch in np.split(order, range(BATCH, len(texts), BATCH)):
            encoded = tokenizer.encode_batch([texts[index] for index in batch])
            ids = np.array([each.ids for each in encoded])
            mask = np.array([each.attention_mask for each in encoded])
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
            states = session.run(None, inputs)[0]
            vectors[batch] = (states * mask[..., None].astype(np.float32)).sum(axis=1)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    return embed


def measure(embedders, texts, rounds):
    """Each one's seconds in each round, after a round that warms it, and its vectors."""
    vectors = {name: embed(texts) for name, embed in embedders.items()}
    seconds = {name: [] for name in embedders}
    for _ in range(rounds):
        for name, embed in embedders.items():
            time.sleep(0.3)  # The threads of the one before may still be spinning.
            start = time.perf_counter()
            embed(texts)
            seconds[name].append(time.perf_counter() - start)
    return seconds, vectors


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    arguments, flags = parser.parse_known_args()
    threads = len(os.sched_getaffinity(0))
    torch.set_num_threads(threads)
    texts = mixed_sentences()
    reference = SentenceTransformer(MODEL, device="cpu")
    lengths = [len(ids) for ids in reference.tokenizer(texts)["input_ids"]]
    print(f"{sum(lengths)} tokens, from {min(lengths)} to {max(lengths)} a text; {threads} threads")
    with Server(MODEL, "--threads", threads, *flags) as server:
        embedders = {
            "Troupe": troupe_embedder(server),
            "sentence-transformers": reference.encode,
            "ONNX Runtime": onnx_embedder(threads),
        }
        seconds, vectors = measure(embedders, texts, arguments.rounds)
    usual = statistics.median(seconds["sentence-transformers"])
    errors = {
        name: np.abs(each - vectors["sentence-transformers"]).max()
        for name, each in vectors.items()
    }
    for name, times in seconds.items():
        median = statistics.median(times)
        print(
            f"{name}: {median:.3f} s ({min(times):.3f} to {max(times):.3f}), "
            f"{len(texts) / median:.0f} sentences/s, {usual / median:.2f} times as fast, "
            f"largest difference {errors[name]:.1e}"
        )
    return 0 if max(errors.values()) < 0.001 else 1


if __name__ == "__main__":
    sys.exit(main())
