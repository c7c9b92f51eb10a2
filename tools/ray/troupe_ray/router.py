"""Sends requests to the replicas that can start them soonest, and never first to a thrashing one.

Ray copies this module into its proxies, so it imports nothing from the package.
"""

import random
from collections.abc import Mapping
from enum import IntEnum

from ray.serve.request_router import FIFOMixin, PendingRequest, RequestRouter, RunningReplica

# Ray moves on from a rank whose replicas are full, but also if they take 0.1 s to say so. It
# doubles that time with each try, so repeats keep a slow answer from costing a replica its turn.
TRIES_PER_RANK = 3


class Condition(IntEnum):
    FREE = 0
    QUEUEING = 1
    THRASHING = 2
    DOWN = 3


def condition_of(stats: Mapping[str, float]) -> Condition:
    """A replica that has not reported yet is new, and so free."""
    if stats.get("down"):
        return Condition.DOWN
    if stats.get("thrashing"):
        return Condition.THRASHING
    return Condition.QUEUEING if stats.get("waiting") else Condition.FREE


def rank(replicas: list[RunningReplica]) -> list[list[RunningReplica]]:
    """Groups the replicas by condition, the best first. From a group Ray takes the first of those
    with the fewest requests, which makes KV usage and then chance break ties."""
    groups: dict[Condition, list[RunningReplica]] = {}
    shuffled = random.sample(replicas, len(replicas))
    for replica in sorted(shuffled, key=lambda each: each.routing_stats.get("kv_usage", 0)):
        groups.setdefault(condition_of(replica.routing_stats), []).append(replica)
    if len(groups) > 1:  # It is better to wait for a full replica than to fail.
        groups.pop(Condition.DOWN, None)
    return [groups[condition] for condition in sorted(groups)]


class ThrashAvoidingRouter(FIFOMixin, RequestRouter):
    async def choose_replicas(
        self,
        candidate_replicas: list[RunningReplica],
        pending_request: PendingRequest | None = None,
    ) -> list[list[RunningReplica]]:
        if pending_request is not None:  # Or Ray would spin while every replica is full.
            pending_request.routing_context.should_backoff = True
        return [group for group in rank(candidate_replicas) for _ in range(TRIES_PER_RANK)]
