"""Engines, replicas and nodes die, and the application goes on."""

import psutil
import pytest
from cluster import (
    count_running_replicas,
    endless_request,
    engine_processes,
    eventually,
    total,
    wait_for_engines,
)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until_both_serve(proxy, lost):
    eventually(lambda: is_gone(lost.process) and len(engine_processes()) == 2)
    engines = wait_for_engines("pair", 2)
    before = [total([engine], "troupe_requests_total") for engine in engines]

    def both_have_served():
        assert proxy.complete(max_tokens=1).status_code == 200
        after = [total([engine], "troupe_requests_total") for engine in engines]
        return after[0] > before[0] and after[1] > before[1]

    eventually(both_have_served)


@pytest.mark.parametrize("stream", [False, True])
def test_a_killed_engine_fails_its_requests_clearly_and_is_replaced(engines, proxy, stream):
    with endless_request(proxy, stream=stream) as connection:
        (busy,) = eventually(
            lambda: [e for e in engines if total([e], "vllm:num_requests_running")]
        )
        busy.process.kill()
        reply = connection.read_reply()
    if stream:
        assert reply.status == 200
        error = reply.events()[-1]["error"]
    else:
        assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
        error = reply.json()["error"]
    assert error["code"] == 503
    assert "lost its engine" in error["message"]
    wait_until_both_serve(proxy, lost=busy)


def test_a_killed_replica_leaves_no_engine_behind(engines, proxy):
    engines[0].process.parent().kill()
    wait_until_both_serve(proxy, lost=engines[0])


def test_new_requests_are_served_after_a_node_is_lost(cluster, engines, proxy):
    cluster.lose_worker_node()
    try:
        (survivor,) = wait_for_engines("pair", 1)
        before = total([survivor], "troupe_requests_total")
        for _ in range(10):
            assert proxy.complete(n=2).status_code == 200
        assert total([survivor], "troupe_requests_total") == before + 10
    finally:
        cluster.add_node()
    eventually(lambda: count_running_replicas("pair") == 2)
