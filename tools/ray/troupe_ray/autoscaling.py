"""Adds replicas while choices stand in a queue, and removes one when the rest have room.

Ray copies this module into its controller, so it imports nothing from the package.
"""

import math
from statistics import fmean
from typing import Any

from ray.serve.config import AutoscalingContext

# How full the remaining replicas may be after one is removed. The gap to 1 prevents flapping.
SHRINK_BELOW = 0.7
# Ray takes five samples in a look-back period, so a whole period's samples span 80% of it. It
# reports a new replica's before then.
LEAST_SPAN = 0.7


def scale_on_waiting_choices(context: AutoscalingContext) -> tuple[int, dict[str, Any]]:
    """Ray applies the delays and the bounds to the number that this returns.

    A replica's capacity, in choices, is what it runs while others wait. That depends on the
    workload, so it is measured whenever a queue stands and is kept in the policy's state.
    """
    state = dict(context.policy_state)
    replicas = context.running_replicas
    samples, means = context.raw_metrics or {}, context.aggregated_metrics or {}
    if not replicas or any(replica not in samples.get("waiting", {}) for replica in replicas):
        return context.target_num_replicas, state

    assert context.config is not None
    least_span = LEAST_SPAN * context.config.look_back_period_s

    def total(name: str) -> float:
        return sum(means[name][replica] for replica in replicas)

    def stands(name: str, replica: Any) -> bool:
        series = samples[name][replica]
        span = series[-1].timestamp - series[0].timestamp
        return span >= least_span and all(sample.value > 0 for sample in series)

    # A queue stands if it was never empty in the look-back period. A burst's queue drains. One in
    # the proxies may be waiting for a replica to start, so it counts only against a busy replica.
    signs = ("waiting", "running") if context.total_queued_requests >= 1 else ("waiting",)
    saturated = [replica for replica in replicas if any(stands(sign, replica) for sign in signs)]
    demand = total("running") + total("waiting") + context.total_queued_requests
    count = len(replicas)
    if saturated:
        state["capacity"] = max(1, fmean(means["running"][replica] for replica in saturated))
        return min(max(count, math.ceil(demand / state["capacity"])), 2 * count), state

    room = SHRINK_BELOW * (count - 1)
    if count == 1:
        can_shrink = demand == 0 and context.total_num_requests == 0
    else:
        can_shrink = (
            total("waiting") < 1
            and total("kv_usage") <= room
            and demand <= room * state.get("capacity", math.inf)
        )
    return count - 1 if can_shrink else count, state
