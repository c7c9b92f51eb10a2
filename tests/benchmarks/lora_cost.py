"""Measures what four adapters of rank 16, on every linear module, cost the `batch` workload.

Run it after tools/test, with build/venv/bin/python. Flags that it does not know go to the server.
It exits with 1 if the median loss of throughput is over the limit.
"""

import argparse
import json
import random
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from adapters import lora_flags, random_tensors, write_adapter
from harness import SMOLLM2, Server
from huggingface_hub import hf_hub_download

LIMIT = 0.15
RANK = 16
NAMES = ["a", "b", "c", "d"]
REQUESTS, INPUT_TOKENS, OUTPUT_TOKENS = 32, 128, 128


def tokens_per_second(server, models, output_tokens=OUTPUT_TOKENS):
    """The requests come at once and take the models in turn. No prompt is cached."""

    def complete(index):
        prompt = random.choices(range(100, 40_000), k=INPUT_TOKENS)
        model = models[index % len(models)]
        reply = server.complete(
            model=model, prompt=prompt, max_tokens=output_tokens, ignore_eos=True, temperature=0
        )
        return reply["usage"]["completion_tokens"]

    start = time.monotonic()
    with ThreadPoolExecutor(REQUESTS) as pool:
        return sum(pool.map(complete, range(REQUESTS))) / (time.monotonic() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    options, flags = parser.parse_known_args()
    config = json.loads(Path(hf_hub_download(SMOLLM2, "config.json")).read_text())
    losses = []
    with tempfile.TemporaryDirectory() as folder:
        paths = {
            name: write_adapter(Path(folder, name), random_tensors(config, RANK, name, 0.02), RANK)
            for name in NAMES
        }
        with Server(SMOLLM2, "--no-speculation", *flags, *lora_flags(**paths)) as server:
            tokens_per_second(server, NAMES, output_tokens=2)
            for _ in range(options.rounds):
                base = tokens_per_second(server, [server.model])
                adapted = tokens_per_second(server, NAMES)
                losses.append(1 - adapted / base)
                print(f"{base:.1f} tokens/s without adapters, {adapted:.1f} with: {losses[-1]:.1%}")
    loss = statistics.median(losses)
    print(f"the median loss is {loss:.1%}, and the limit {LIMIT:.0%}")
    return 1 if loss > LIMIT else 0


if __name__ == "__main__":
    sys.exit(main())
