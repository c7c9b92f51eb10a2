"""A replica with a real engine and no cluster, while its metrics fail."""

import asyncio
import logging
from logging.handlers import BufferingHandler
from types import SimpleNamespace

import psutil
import pytest
from harness import TROUPE, wait_until
from troupe_ray import replica
from troupe_ray.arguments import Arguments


class OwnedReplica(replica.Replica):
    """Only Serve awaits the destructor, so here the garbage collector must not call it."""

    def __del__(self):
        pass


@pytest.fixture
def log(monkeypatch):
    resources = SimpleNamespace(get_assigned_resources=lambda: {"CPU": 1})
    context = SimpleNamespace(replica_id=SimpleNamespace(unique_id="r1"))
    logger, handler = logging.Logger("replica"), BufferingHandler(capacity=10_000)
    logger.addHandler(handler)
    monkeypatch.setattr(replica, "ray", SimpleNamespace(get_runtime_context=lambda: resources))
    monkeypatch.setattr(replica, "serve", SimpleNamespace(get_replica_context=lambda: context))
    monkeypatch.setattr(replica, "export_period_seconds", lambda: 0.05)
    monkeypatch.setattr(replica, "logger", logger)
    return handler.buffer


def serve_until(model, condition):
    """Returns whether the engine outlived its replica."""

    async def serve():
        arguments = Arguments(
            model=str(model), program=str(TROUPE), flags=["--load-format", "dummy"]
        )
        before = set(psutil.Process().children())
        owned = OwnedReplica.__new__(OwnedReplica)
        await owned.__init__(arguments)
        [engine] = set(psutil.Process().children()) - before
        try:
            await asyncio.to_thread(wait_until, condition)
            await owned.check_health()
        finally:
            await replica.Replica.__del__(owned)
        return engine.is_running()

    return asyncio.run(serve())


def test_a_poll_that_fails_is_logged_and_the_next_one_is_made(tiny_model, log, monkeypatch):
    scrapes = []

    def record(self, scrape):
        scrapes.append(scrape)
        if len(scrapes) == 1:
            raise ValueError("a bad tag")

    monkeypatch.setattr(replica.StatLogger, "record", record)
    assert not serve_until(tiny_model, lambda: len(scrapes) > 1)
    assert [str(entry.exc_info[1]) for entry in log] == ["a bad tag"]


def test_a_stat_task_that_dies_is_logged_at_once_and_the_engine_still_stops(
    tiny_model, log, monkeypatch
):
    def fail():
        raise AttributeError("no such setting")

    monkeypatch.setattr(replica, "export_period_seconds", fail)
    assert not serve_until(tiny_model, lambda: log)
    assert [str(entry.exc_info[1]) for entry in log] == ["no such setting"]
