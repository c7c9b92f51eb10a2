"""The Serve deployment: a replica owns one engine, and answers Serve's questions about it."""

import asyncio
import logging
import time
from contextlib import suppress

import ray
from ray import serve
from starlette.requests import Request
from starlette.responses import Response

from troupe_ray.arguments import Arguments
from troupe_ray.engine import Engine, EngineError
from troupe_ray.load import LoadTracker
from troupe_ray.orders import OrderGuard
from troupe_ray.relay import Relay
from troupe_ray.stat_logger import StatLogger, export_period_seconds

logger = logging.getLogger("ray.serve")


class Replica:
    # Serve awaits the constructor and the destructor.
    async def __init__(self, arguments: Arguments) -> None:  # type: ignore[misc]
        context = ray.get_runtime_context()
        resources = context.get_assigned_resources()  # type: ignore[no-untyped-call]
        self._load = LoadTracker()
        self._orders = OrderGuard()
        self._stopping = asyncio.Event()
        self._stat_task: asyncio.Task[None] | None = None
        self._engine = Engine(arguments.command(resources.get("CPU", 0), resources.get("GPU", 0)))
        await self._engine.wait_until_ready()
        if arguments.log_engine_metrics:
            self._stat_task = asyncio.create_task(self._log_stats())

    async def __call__(self, request: Request) -> Response:
        return await self._orders.refusal_of(request) or Relay(self._engine.http, self._engine.url)

    async def check_health(self) -> None:
        await self._engine.get("/health")

    async def record_routing_stats(self) -> dict[str, float]:
        """Serve would keep the last answer after an exception, so a lost engine is an answer."""
        try:
            return await self.record_autoscaling_stats()
        except EngineError:
            return {"down": 1}

    async def record_autoscaling_stats(self) -> dict[str, float]:
        return self._load.update(await self._engine.get("/metrics"), time.monotonic())

    async def __del__(self) -> None:
        """Serve calls this once the replica's requests have ended, and then kills the process."""
        if not hasattr(self, "_engine"):  # Its program could not be run.
            return
        self._stopping.set()
        try:
            if self._stat_task is not None:
                await self._stat_task
        finally:
            await self._engine.stop()

    async def _log_stats(self) -> None:
        """Nothing awaits this task until the replica ends, so it reports its own failure."""
        try:
            await self._poll_until_stopped()
        except Exception:
            logger.exception("the engine's metrics will not reach Ray's endpoint")

    async def _poll_until_stopped(self) -> None:
        stat_logger = StatLogger(serve.get_replica_context().replica_id.unique_id)
        period = export_period_seconds()
        while not self._stopping.is_set():
            await self._poll(stat_logger)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), period / 2)
        if await self._poll(stat_logger):
            await asyncio.sleep(period + 1)  # Ray cannot be told to export now.

    async def _poll(self, stat_logger: StatLogger) -> bool:
        try:
            await asyncio.to_thread(stat_logger.record, await self._engine.get("/metrics"))
        except EngineError as error:
            logger.warning("no engine metrics: %s", error)
            return False
        except Exception:
            logger.exception("cannot pass the engine's metrics to Ray; the next poll tries again")
            return False
        return True
