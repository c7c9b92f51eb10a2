"""Measures what structured output costs SmolLM2 in the `batch` workload, over HTTP.

Run it after tools/test, with build/venv/bin/python. Every request has a schema of its own, so each
is compiled and none finds a mask ready. Rounds alternate, since a shared machine drifts.
"""

import argparse
import itertools
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import SMOLLM2, Server

REQUESTS = 32
TOKENS = 128  # Of each prompt, and of each output.
SAMPLING = {"ignore_eos": True, "temperature": 0.8, "top_k": 40, "top_p": 0.95}
SERIALS = itertools.count()


def fresh_schema():
    """It asks for more people than fit, so both kinds of round draw the same number of tokens."""
    properties = {
        "name": {"type": "string", "maxLength": 30},
        "age": {"type": "integer", "minimum": 0, "maximum": 120},
        "code": {"type": "string", "pattern": "^[A-Z]{2}-[0-9]{4}$"},
        "role": {"enum": ["admin", "editor", "reader"]},
        "tags": {"type": "array", "items": {"type": "string", "maxLength": 12}, "maxItems": 3},
        "note": {"type": "string", "maxLength": 80},
    }
    person = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "array", "items": person, "minItems": 100 + next(SERIALS)}


def time_round(server, is_masked, count=REQUESTS):
    def complete(_):
        prompt = random.choices(range(100, 49_000), k=TOKENS)
        fields = {"structured_outputs": {"json": fresh_schema()}} if is_masked else {}
        reply = server.complete(prompt=prompt, max_tokens=TOKENS, **SAMPLING, **fields)
        assert reply["usage"]["completion_tokens"] == TOKENS, reply

    with ThreadPoolExecutor(count) as pool:
        start = time.perf_counter()
        list(pool.map(complete, range(count)))
        return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=4, help="rounds of each kind")
    options, server_flags = parser.parse_known_args()
    seconds = {False: 0.0, True: 0.0}
    with Server(SMOLLM2, *server_flags) as server:
        time_round(server, is_masked=True, count=1)
        for pair in range(options.pairs):
            for is_masked in (pair % 2 == 0, pair % 2 != 0):
                taken = time_round(server, is_masked)
                seconds[is_masked] += taken
                kind = "masked" if is_masked else "free"
                print(f"{kind:7}{REQUESTS * TOKENS / taken:.1f} tokens/s", flush=True)
    print(f"masks cost {1 - seconds[False] / seconds[True]:.1%} of the throughput")


if __name__ == "__main__":
    main()
