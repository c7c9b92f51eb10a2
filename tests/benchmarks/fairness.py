"""Measures how two busy tenants share a real model, and what the fair policy costs a lone one.

Run it after tools/test, with build/venv/bin/python. Flags that it does not know go to the server.
It exits with 1 if a share is over 10% from its weight's, or if the lone tenant loses 3%.
"""

import argparse
import random
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import SMOLLM2, Server

SLOTS = 16
WEIGHT = 3
# The prompt's tokens, and the least and most of the output's.
CHAT = (8, 8, 24)
READER = (100, 1, 3)
MIXES = {"chat against chat": (CHAT, CHAT), "chat against prompts": (CHAT, READER)}


def body_of(shape, dice, n=1):
    prompt_tokens, least, most = shape
    prompt = dice.choices(range(100, 40_000), k=prompt_tokens)
    return {"prompt": prompt, "max_tokens": dice.randint(least, most), "ignore_eos": True, "n": n}


@contextmanager
def clients(server, shapes):
    """Keeps more requests of each tenant in flight than there are slots."""
    is_over = threading.Event()

    def keep_asking(key, shape):
        headers = {"Authorization": f"Bearer {key}"}
        while not is_over.is_set():
            body = body_of(shape, random)
            server.http.post("/v1/completions", json=body, headers=headers).raise_for_status()

    with ThreadPoolExecutor(len(shapes) * (SLOTS + 4)) as pool:
        work = [
            pool.submit(keep_asking, *each) for each in shapes.items() for _ in range(SLOTS + 4)
        ]
        try:
            yield
        finally:
            is_over.set()
        for each in work:
            each.result()


def measure_share(server, shapes, seconds):
    """The heavy tenant's device time over the light one's."""
    names = ["heavy", "light"]
    with clients(server, {f"key-of-{n}": shape for n, shape in zip(names, shapes, strict=True)}):
        time.sleep(seconds / 4)
        before = server.metrics()
        time.sleep(seconds)
        after = server.metrics()
    metric = "troupe_tenant_device_seconds_total"
    heavy, light = (after(metric, tenant=name) - before(metric, tenant=name) for name in names)
    return heavy / light


def seconds_for_batch(server, seed):
    """The same requests for every server, a quarter of them with four choices."""
    dice = random.Random(seed)
    bodies = [body_of(CHAT, dice, n=4 if i % 4 == 0 else 1) for i in range(2 * SLOTS)]
    start = time.monotonic()
    with ThreadPoolExecutor(len(bodies)) as pool:
        list(pool.map(lambda body: server.complete(**body), bodies))
    return time.monotonic() - start


def check_shares(model, flags, seconds):
    is_met = True
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(f"heavy: {{key: key-of-heavy, weight: {WEIGHT}}}\nlight: {{key: key-of-light}}")
        file.flush()
        with Server(model, *flags, "--api-key", "admin", "--tenants", file.name) as server:
            for name, shapes in MIXES.items():
                ratio = measure_share(server, shapes, seconds)
                print(f"{name}: {ratio:.2f} times the device time, for {WEIGHT} times the weight")
                is_met &= abs(ratio / WEIGHT - 1) <= 0.1
    return is_met


def check_lone_tenant(model, flags, rounds):
    with (
        Server(model, *flags, "--scheduling-policy", "fair") as fair,
        Server(model, *flags, "--scheduling-policy", "fcfs") as fcfs,
    ):
        ratios = []
        for seed in range(1 + rounds):  # They take turns to go first, and the first round warms up.
            order = [fair, fcfs] if seed % 2 else [fcfs, fair]
            times = {server: seconds_for_batch(server, seed) for server in order}
            ratios.append(times[fcfs] / times[fair])
    median = statistics.median(ratios[1:])
    spread = f"{min(ratios[1:]):.3f} to {max(ratios[1:]):.3f}"
    print(f"a lone tenant: {median:.3f} of the throughput under fcfs ({spread})")
    return median > 0.97


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMOLLM2)
    parser.add_argument("--seconds", type=float, default=20, help="for each mix")
    parser.add_argument("--rounds", type=int, default=7, help="of the lone tenant's batch")
    options, flags = parser.parse_known_args()
    flags = ["--max-num-seqs", SLOTS, *flags]
    are_shares_met = check_shares(options.model, flags, options.seconds)
    return 0 if check_lone_tenant(options.model, flags, options.rounds) and are_shares_met else 1


if __name__ == "__main__":
    sys.exit(main())
