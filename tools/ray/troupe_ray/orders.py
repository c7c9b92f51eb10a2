"""Refuses a change to one engine where other replicas would go on without it."""

import asyncio
import time

from ray import serve
from ray.exceptions import RayError
from ray.serve.context import _get_global_client
from starlette.requests import Request
from starlette.responses import Response

from troupe_ray.relay import error_body

FRESH_SECONDS = 1
PATIENCE_SECONDS = 10
CHANGING_ROUTES = (
    "/abort_requests",
    "/collective_rpc",
    "/pause",
    "/reload_weights",
    "/resume",
    "/sleep",
    "/update_weight_version",
    "/v1/load_lora_adapter",
    "/v1/unload_lora_adapter",
    "/wake_up",
)


class OrderGuard:
    """Anybody may send an order, so all that come together share one question to the controller."""

    def __init__(self) -> None:
        self._count: asyncio.Task[int] | None = None
        self._asked_at = 0.0

    async def refusal_of(self, request: Request) -> Response | None:
        """None if the request may go to the engine."""
        path = request.scope["path"].rstrip("/")
        if request.method != "POST" or not path.endswith(CHANGING_ROUTES):
            return None
        try:
            count = await asyncio.wait_for(asyncio.shield(self._ask()), PATIENCE_SECONDS)
        except (TimeoutError, RayError, KeyError):
            message = "Serve's controller did not say how many replicas there are; try again"
            return error_reply(503, "ServiceUnavailableError", message)
        if count <= 1:
            return None
        message = (
            f"this would change only one of up to {count} replicas; run one replica with "
            "--data-parallel-size, or deploy again with the new model or --lora-modules"
        )
        return error_reply(409, "ConflictError", message)

    def _ask(self) -> asyncio.Task[int]:
        now = time.monotonic()
        if self._count is None or (self._count.done() and now - self._asked_at > FRESH_SECONDS):
            self._count = asyncio.create_task(asyncio.to_thread(most_replicas))
            self._asked_at = now
        return self._count


def error_reply(status: int, kind: str, message: str) -> Response:
    return Response(error_body(status, kind, message), status, media_type="application/json")


def most_replicas() -> int:
    """Asks Serve's controller, since a replica is not told when its deployment is resized."""
    context = serve.get_replica_context()
    client = _get_global_client()
    assert client is not None
    application = client.get_serve_details()["applications"][context.app_name]
    deployment = application["deployments"][context.deployment]
    autoscaling = deployment["deployment_config"].get("autoscaling_config") or {}
    present = sum(replica["state"] != "STOPPING" for replica in deployment["replicas"])
    return int(max(present, deployment["target_num_replicas"], autoscaling.get("max_replicas", 0)))
