"""Builds the Serve application, with defaults that suit an LLM engine."""

import os
from collections.abc import Mapping
from typing import Any

from ray import serve

from troupe_ray.arguments import Arguments
from troupe_ray.autoscaling import scale_on_waiting_choices
from troupe_ray.replica import Replica
from troupe_ray.router import ThrashAvoidingRouter

DEPLOYMENT_DEFAULTS = {
    "name": "Troupe",
    # Requests should queue in the engine, which batches them and times their wait.
    "max_ongoing_requests": 1024,
    "graceful_shutdown_timeout_s": 300,
    # A replica is replaced after three failed checks.
    "health_check_period_s": 2,
}
ROUTER_DEFAULTS = {
    "request_router_class": ThrashAvoidingRouter,
    "request_routing_stats_period_s": 0.5,
}
AUTOSCALING_DEFAULTS = {
    "policy": {"policy_function": scale_on_waiting_choices},
    # The policy has already seen the queue stand for a whole look-back period.
    "upscale_delay_s": 0,
}


def build_app(args: Mapping[str, Any]) -> serve.Application:
    """An application whose replicas each run `troupe serve`.

    `args` has `model`, and may have `flags`, `program`, `log_engine_metrics` and
    `deployment_config`, as docs/ray.md describes. Raises ValueError for any other key.
    """
    arguments = Arguments.model_validate(args)
    options = deployment_options(arguments.deployment_config)
    try:
        deployment = serve.deployment(Replica).options(**options)
    except TypeError as error:
        raise ValueError(f"deployment_config: {error}") from error
    return deployment.bind(arguments)


def deployment_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """What the user gave, over the defaults, in the nested configurations too."""
    options = {**DEPLOYMENT_DEFAULTS, **given}
    # HAProxy picks the replica itself, and with it Serve refuses a router.
    if os.environ.get("RAY_SERVE_ENABLE_HA_PROXY") != "1":
        options["request_router_config"] = overlay(ROUTER_DEFAULTS, given, "request_router_config")
    if given.get("autoscaling_config") is not None or given.get("num_replicas") == "auto":
        options["autoscaling_config"] = overlay(AUTOSCALING_DEFAULTS, given, "autoscaling_config")
    return options


def overlay(defaults: Mapping[str, Any], given: Mapping[str, Any], key: str) -> dict[str, Any]:
    nested = given.get(key) or {}
    if not isinstance(nested, Mapping):
        raise ValueError(f"deployment_config.{key} must be a mapping, got {nested!r}")
    return {**defaults, **nested}
