"""Measures what a long prompt costs a stream and a short prompt beside it, and what they cost it.

Run it after tools/test, with build/venv/bin/python. Flags that it does not know go to the server.
It exits with 1 if the median of a figure is over its limit.
"""

import argparse
import random
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import SMOLLM2, Server, wait_until

LONG_TOKENS = 3000
SHORT_TOKENS = 8
# Each is a share of the time that the long prompt takes alone.
LIMITS = {
    "the stream's longest gap": 0.04,
    "the short prompt's answer": 0.10,
    "the long prompt's extra time": 0.30,
}


def new_prompt(num_tokens):
    """Random, so that none of it is cached."""
    return random.choices(range(100, 40_000), k=num_tokens)


def seconds_to_answer(server, num_tokens):
    prompt = new_prompt(num_tokens)
    start = time.monotonic()
    server.complete(prompt=prompt, max_tokens=1)
    return time.monotonic() - start


def follow_stream(server, arrivals, is_over):
    body = {"prompt": new_prompt(SHORT_TOKENS), "max_tokens": 4000, "ignore_eos": True}
    # With logprobs, a token that completes no character is sent too.
    for _ in server.stream("/v1/completions", logprobs=0, **body):
        was_over = is_over.is_set()
        arrivals.append(time.monotonic())
        if was_over:
            return
    raise RuntimeError("the stream ended before the long prompt did")


def measure(server):
    """The long prompt's seconds alone, and the figures of LIMITS in seconds."""
    alone = seconds_to_answer(server, LONG_TOKENS)
    arrivals, is_over = [], threading.Event()
    with ThreadPoolExecutor() as pool:
        stream = pool.submit(follow_stream, server, arrivals, is_over)
        try:
            wait_until(lambda: len(arrivals) >= 10)
            long = pool.submit(seconds_to_answer, server, LONG_TOKENS)
            time.sleep(alone / 3)
            short = seconds_to_answer(server, SHORT_TOKENS)
            beside = long.result()
        finally:
            is_over.set()
        stream.result()
    server.wait_until_idle()
    return alone, [max(b - a for a, b in pairwise(arrivals)), short, beside - alone]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    options, flags = parser.parse_known_args()
    with Server(SMOLLM2, *flags) as server:
        server.complete(prompt=new_prompt(512), max_tokens=8, ignore_eos=True)
        rounds = [measure(server) for _ in range(options.rounds)]
    print(f"{LONG_TOKENS} tokens alone:", ", ".join(f"{alone:.2f} s" for alone, _ in rounds))
    is_within = True
    for index, (name, limit) in enumerate(LIMITS.items()):
        shares = [figures[index] / alone for alone, figures in rounds]
        median = statistics.median(shares)
        each = ", ".join(f"{share:.1%}" for share in shares)
        print(f"{name}: {median:.1%} of that ({each}); the limit is {limit:.0%}")
        is_within &= median < limit
    return 0 if is_within else 1


if __name__ == "__main__":
    sys.exit(main())
