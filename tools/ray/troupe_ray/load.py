"""What a replica tells the router and the autoscaler, read from the engine's /metrics."""

import math
from collections import defaultdict

from prometheus_client.parser import text_string_to_metric_families

# A thrashing engine has moments with nobody preempted, so a preemption is remembered this long.
THRASHING_SECONDS = 3

RUNNING = "vllm:num_requests_running"
WAITING = "troupe_choices_waiting"
KV_USAGE = "vllm:kv_cache_usage_perc"
PREEMPTIONS = "vllm:num_preemptions_total"


class LoadTracker:
    def __init__(self) -> None:
        self._preemptions = 0.0
        self._last_preemption_time = -math.inf

    def update(self, scrape: str, now: float) -> dict[str, float]:
        """The load, over all of the process's data-parallel engines."""
        values = read_load_samples(scrape)
        reasons = "intake", "slots", "kv", "preempted"
        waiting = {reason: sum(values[WAITING, reason]) for reason in reasons}
        preemptions = sum(values[PREEMPTIONS, None])
        if preemptions > self._preemptions or waiting["preempted"] > 0:
            self._last_preemption_time = now
        self._preemptions = preemptions
        kv_usage = values[KV_USAGE, None]
        return {
            "running": sum(values[RUNNING, None]),
            "waiting": sum(waiting.values()),
            # Rounded, since every change is sent to every proxy.
            "kv_usage": round(sum(kv_usage) / len(kv_usage), 2),
            "thrashing": float(now - self._last_preemption_time < THRASHING_SECONDS),
        }


def read_load_samples(scrape: str) -> dict[tuple[str, str | None], list[float]]:
    """By name and `reason`. To parse the other lines too would hold up the replica's streams."""
    names = (RUNNING, WAITING, KV_USAGE, PREEMPTIONS)
    lines = "\n".join(line for line in scrape.split("\n") if line.startswith(names))
    values = defaultdict(list)
    for family in text_string_to_metric_families(lines):
        for sample in family.samples:
            values[sample.name, sample.labels.get("reason")].append(sample.value)
    return values
