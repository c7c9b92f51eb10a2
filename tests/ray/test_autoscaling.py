from statistics import fmean
from types import SimpleNamespace

import pytest
from troupe_ray.autoscaling import scale_on_waiting_choices

# Three samples fill a look-back period.
SAMPLE_SECONDS = 12
LOOK_BACK_SECONDS = 30


def replica(running=0, waiting=(0, 0, 0), kv_usage=0):
    return {"running": [running] * len(waiting), "waiting": waiting, "kv_usage": [kv_usage]}


def decide(*replicas, queued=0, ongoing=0, target=None, **state):
    """Each replica maps a metric to its samples in the look-back period."""
    raw, means = {}, {}
    for index, metrics in enumerate(replicas):
        for name, values in metrics.items():
            raw.setdefault(name, {})[index] = [
                SimpleNamespace(timestamp=1000 + SAMPLE_SECONDS * i, value=each)
                for i, each in enumerate(values)
            ]
            means.setdefault(name, {})[index] = fmean(values)
    context = SimpleNamespace(
        running_replicas=list(range(len(replicas))),
        target_num_replicas=len(replicas) if target is None else target,
        raw_metrics=raw,
        aggregated_metrics=means,
        total_queued_requests=queued,
        total_num_requests=ongoing + queued,
        policy_state=state,
        config=SimpleNamespace(look_back_period_s=LOOK_BACK_SECONDS),
    )
    return scale_on_waiting_choices(context)


def test_a_standing_queue_asks_for_as_many_replicas_as_would_run_every_choice():
    saturated = replica(running=10, waiting=(4, 5, 6))
    assert decide(*[saturated] * 4) == (6, {"capacity": 10})


def test_the_number_at_most_doubles():
    assert decide(replica(running=2, waiting=(90, 90, 90)))[0] == 2


def test_a_queue_that_drains_changes_nothing():
    assert decide(replica(running=10, waiting=(80, 0, 40)), replica(running=1)) == (2, {})


@pytest.mark.parametrize("queued", [0, 9])
@pytest.mark.parametrize("waiting", [(40,), (40, 30)])
def test_a_queue_in_a_replica_younger_than_the_period_changes_nothing(waiting, queued):
    young = replica(running=2, waiting=waiting)
    assert decide(young, queued=queued, capacity=10) == (1, {"capacity": 10})


def test_an_old_queue_adds_nothing_once_a_new_replica_has_room_for_it():
    assert decide(replica(running=10, waiting=(8, 8, 8)), replica(running=1))[0] == 2


def test_a_queue_in_the_proxies_counts():
    assert decide(replica(running=4), replica(running=4), queued=3)[0] == 3


def test_requests_that_waited_for_the_first_replica_add_no_second():
    just_started = replica() | {"running": (0, 5, 0)}
    assert decide(just_started, queued=5) == (1, {})


@pytest.mark.parametrize("replicas", [[], [replica(running=1, waiting=(9, 9)), {}]])
def test_nothing_changes_until_every_replica_has_reported(replicas):
    assert decide(*replicas, target=3, capacity=5) == (3, {"capacity": 5})


@pytest.mark.parametrize(
    ("running", "kv_usage", "expected"), [(4, 0.4, 2), (5, 0.4, 3), (4, 0.5, 3), (0, 0, 2)]
)
def test_one_of_three_goes_if_two_would_be_under_70_percent(running, kv_usage, expected):
    assert decide(*[replica(running, kv_usage=kv_usage)] * 3, capacity=10)[0] == expected


def test_the_last_replica_goes_only_without_any_request():
    assert decide(replica())[0] == 0
    assert decide(replica(), ongoing=0.1)[0] == 1
    assert decide(replica(running=1))[0] == 1
