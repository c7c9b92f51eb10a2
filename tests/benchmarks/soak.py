"""Keeps a tiny model under mixed load with random disconnects, and checks that nothing leaks.

Run it after tools/test, with build/venv/bin/python. Flags that it does not know go to the server.
"""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import Server, wait_until, write_tiny_model
from soak_client import visit
from usage import MIB, count_descriptors, memory_bytes

NUM_ROUNDS = 20
# The KV pool, the recent records, the grammar cache and the allocator's arenas fill meanwhile.
NUM_WARMING_ROUNDS = 5
NUM_BLOCKS = 256
MEMORY_TOLERANCE_BYTES = 4 * MIB
GAUGES_AT_REST = [
    "troupe_requests_in_flight",
    "troupe_choices_waiting",
    "vllm:num_requests_running",
    "vllm:num_requests_waiting",
    "vllm:num_requests_preempted",
    "vllm:kv_cache_usage_perc",
    "vllm:avg_prompt_throughput_toks_per_s",
    "vllm:avg_generation_throughput_toks_per_s",
]


@dataclass
class Rest:
    """The server between two rounds, with no client connected but the one that scrapes."""

    descriptors: int
    resident_bytes: int
    cached_blocks: int


def run_client(server, seed, end, pause):
    chance, visits = random.Random(seed), Counter()
    while time.monotonic() < end:
        visits[visit(server, chance)] += 1
        time.sleep(min(chance.expovariate(1 / pause), max(0, end - time.monotonic())))
    return visits


def run_round(server, options, number):
    end = time.monotonic() + options.minutes * 60 / NUM_ROUNDS
    seeds = [f"{options.seed} {number} {client}" for client in range(options.clients)]
    with ThreadPoolExecutor(options.clients) as pool:
        counts = pool.map(lambda seed: run_client(server, seed, end, options.pause), seeds)
        return sum(counts, Counter())


def come_to_rest(server, descriptors):
    """Waits a moment for the last connections to close. One that has leaked never does."""
    deadline = time.monotonic() + 5
    wait_until(lambda: count_descriptors(server) <= descriptors or time.monotonic() > deadline)
    time.sleep(3)  # An idle server trims its heap every two seconds.
    cached = int(server.wait_until_idle()("troupe_kv_blocks", state="cached"))
    return Rest(count_descriptors(server), memory_bytes(server, "VmRSS"), cached)


def memory_growth(rests):
    """From the first third of the warm rounds to the last, by the lowest figure of each."""
    sizes = [rest.resident_bytes for rest in rests[NUM_WARMING_ROUNDS:]]
    third = len(sizes) // 3
    return min(sizes[-third:]) - min(sizes[:third])


def check(server, descriptors, rests):
    time.sleep(21)  # The two rates are over the last whole window of 10 s.
    scrape = server.metrics()
    growth = memory_growth(rests)
    outcomes = {
        name: int(scrape("troupe_requests_total", outcome=name))
        for name in ["stop", "length", "abort", "error"]
    }
    preemptions = int(scrape("vllm:num_preemptions_total"))
    seconds = scrape("process_cpu_seconds_total")
    print(f"requests {outcomes}, {scrape('vllm:generation_tokens_total'):.0f} tokens")
    print(f"server   {seconds:.0f} s of CPU, {memory_bytes(server, 'VmHWM') / MIB:.1f} MiB at peak")
    checks = {
        f"the KV pool filled, with {preemptions} preemptions": preemptions > 0,
        f"{descriptors} descriptors after every round": all(
            rest.descriptors == descriptors for rest in rests
        ),
        f"memory grew by {growth / MIB:.1f} MiB once warm": growth <= MEMORY_TOLERANCE_BYTES,
        "every gauge is at rest": not any(map(scrape, GAUGES_AT_REST))
        and scrape("troupe_kv_blocks", state="used") == 0
        and scrape("troupe_kv_blocks") == NUM_BLOCKS,
        "requests were aborted, and none failed": outcomes["abort"] > 0 == outcomes["error"],
        "the log has no error": " error " not in server.log,
    }
    for claim, holds in checks.items():
        print(f"{'ok' if holds else 'FAILED':9}{claim}")
    return all(checks.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--pause", type=float, default=0.4, help="a client's mean rest, in seconds")
    parser.add_argument("--seed", type=int, default=0)
    options, flags = parser.parse_known_args()
    small = "--num-gpu-blocks-override", NUM_BLOCKS, "--max-num-seqs", 32, "--threads", 1
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(write_tiny_model(Path(folder)), "--load-format", "dummy", *small, *flags) as server,
    ):
        descriptors = count_descriptors(server)
        visits, rests = Counter(), []
        for number in range(NUM_ROUNDS):
            try:
                visits += run_round(server, options, number)
            except Exception:
                print(f"server   exit status {server.process.poll()}")
                print(
                    *[line for line in server.log.splitlines() if " info " not in line][-20:],
                    sep="\n",
                )
                raise
            rests.append(rest := come_to_rest(server, descriptors))
            print(
                f"round {number + 1:2} {visits.total()} connections, "
                f"{rest.descriptors} descriptors, {rest.resident_bytes / MIB:.1f} MiB, "
                f"{rest.cached_blocks} blocks cached",
                flush=True,
            )
        print(f"clients  {dict(visits.most_common())}")
        sys.exit(0 if check(server, descriptors, rests) else 1)


if __name__ == "__main__":
    main()
