"""Refuses a change to one engine where other replicas would go on without it."""

import asyncio

from ray import serve
from ray.serve.context import _get_global_client
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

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


async def refusal_of(request: Request) -> Response | None:
    """None if the request may go to the engine."""
    path = request.scope["path"].rstrip("/")
    if request.method != "POST" or not path.endswith(CHANGING_ROUTES):
        return None
    count = await asyncio.to_thread(most_replicas)
    if count <= 1:
        return None
    message = (
        f"this would change only one of up to {count} replicas; run one replica with "
        "--data-parallel-size, or deploy again with the new model or --lora-modules"
    )
    error = {"message": message, "type": "ConflictError", "param": None, "code": 409}
    return JSONResponse({"error": error}, 409)


def most_replicas() -> int:
    """Asks Serve's controller, since a replica is not told when its deployment is resized."""
    context = serve.get_replica_context()
    client = _get_global_client()
    assert client is not None
    application = client.get_serve_details()["applications"][context.app_name]
    deployment = application["deployments"][context.deployment]
    autoscaling = deployment["deployment_config"].get("autoscaling_config") or {}
    return int(max(deployment["target_num_replicas"], autoscaling.get("max_replicas", 0)))
