"""Checks that a request's `own` time beside neighbours is the time that it takes alone.

Run it after tools/test, with build/venv/bin/python. Flags that it does not know go to the server.
It exits with 1 if the median of a figure is off by more than 20%.
"""

import argparse
import random
import statistics
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import SMOLLM2, Server, wait_until
from wire import start_request

LIMIT = 0.2
# Tokens in and out.
SUBJECTS = {"a chat": (8, 16), "a summary": (120, 3)}
# The prompts of one neighbouring request, tokens in, and tokens out.
NEIGHBOURS = {
    "a long prompt": (1, 7000, 1),
    "3 streams": (3, 8, 4000),
    "16 streams": (16, 8, 400),
}


def new_prompt(num_tokens):
    """Random, so that none of it is cached."""
    return random.choices(range(100, 40_000), k=num_tokens)


def ask(server, subject):
    """Its `own` time, and all of its time from the queue on, in milliseconds."""
    tokens_in, tokens_out = SUBJECTS[subject]
    reply = server.complete(prompt=new_prompt(tokens_in), max_tokens=tokens_out, ignore_eos=True)
    metrics = reply["metrics"]
    return metrics["breakdown_ms"]["own"], metrics["e2e_time_ms"] - metrics["intake_time_ms"]


@contextmanager
def crowd(server, kind):
    count, tokens_in, tokens_out = NEIGHBOURS[kind]
    prompts = [new_prompt(tokens_in) for _ in range(count)]
    with start_request(server, prompt=prompts, max_tokens=tokens_out, ignore_eos=True):
        wait_until(lambda: server.metrics()("vllm:num_requests_running") == count)
        yield
        assert server.metrics()("vllm:num_requests_running") > 0, "the neighbours ended too soon"
    server.wait_until_idle()


def medians(server, rounds, kind=None):
    """For each subject, the medians of what `ask` gives, alone or beside new neighbours."""
    times = {subject: [] for subject in SUBJECTS}
    for subject in [*SUBJECTS] * rounds:
        with crowd(server, kind) if kind else nullcontext():
            times[subject].append(ask(server, subject))
    return {
        name: [*map(statistics.median, zip(*each, strict=True))] for name, each in times.items()
    }


def measure(kind, rounds, flags):
    """The first crowds meet a server that has never run a request alone."""
    with Server(SMOLLM2, *flags) as server:
        new = medians(server, rounds, kind)
        alone = medians(server, 2 * rounds)
        used = medians(server, rounds, kind)
    return alone, {"only ever crowded": new, "after lone requests": used}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--beside", choices=NEIGHBOURS, action="append")
    options, flags = parser.parse_known_args()
    is_within = True
    for kind in options.beside or NEIGHBOURS:
        alone, crowded = measure(kind, options.rounds, flags)
        for history, times in crowded.items():
            for subject, (own, whole) in times.items():
                expected = alone[subject][1]
                error = own / expected - 1
                print(
                    f"{subject} beside {kind}, {history}: {whole:.0f} ms, of which own {own:.0f};"
                    f" alone {expected:.0f} ({error:+.0%})"
                )
                is_within &= abs(error) <= LIMIT
    return 0 if is_within else 1


if __name__ == "__main__":
    sys.exit(main())
