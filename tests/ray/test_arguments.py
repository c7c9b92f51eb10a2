"""What `build_app` makes of its arguments, and how an engine starts or fails to."""

import asyncio
import os
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import ray
from harness import ROOT, TROUPE
from packaging.requirements import Requirement
from packaging.version import Version
from troupe_ray import build_app
from troupe_ray.app import deployment_options
from troupe_ray.arguments import Arguments
from troupe_ray.autoscaling import scale_on_waiting_choices
from troupe_ray.engine import Engine, EngineError
from troupe_ray.router import ThrashAvoidingRouter


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({}, "model"),
        ({"model": "m", "flag": []}, "flag"),
        ({"model": "m", "flags": "--seed 1"}, "flags"),
        ({"model": "m", "flags": ["--port", 1]}, "--port is not allowed: .*http_options"),
        ({"model": "m", "flags": ["--host=0.0.0.0"]}, "--host is not allowed"),
        ({"model": "m", "flags": ["--ssl_certfile", "a.pem"]}, "--ssl-certfile is not allowed"),
        ({"model": "m", "flags": ["--uds", "a.sock"]}, "--uds is not allowed"),
        ({"model": "m", "flags": ["--config", "a.yaml"]}, "--config is not allowed"),
        ({"model": "m", "deployment_config": {"autoscaling_config": 2}}, "autoscaling_config"),
        ({"model": "m", "deployment_config": {"replicas": 2}}, "replicas"),
    ],
)
def test_a_bad_argument_is_named(args, message):
    with pytest.raises(ValueError, match=message):
        build_app(args)


@pytest.mark.parametrize(
    ("flags", "cpus", "gpus", "expected"),
    [
        ([], 4, 0, "--threads=4 --device=cpu"),
        ([], 0.5, 0.5, "--threads=1 --device=cuda"),
        ([], 2, 4, "--threads=2 --tensor-parallel-size=4 --device=cuda"),
        (["--data_parallel_size", 2], 2, 2, "--threads=2 --device=cuda --data_parallel_size 2"),
        (["-dp", 2], 2, 2, "--threads=2 --device=cuda -dp 2"),
        (["--threads=3", "--device", "auto"], 8, 0, "--threads=3 --device auto"),
    ],
)
def test_the_engine_gets_the_replicas_resources_unless_flags_say_otherwise(
    flags, cpus, gpus, expected
):
    command = Arguments(model="m", flags=flags).command(cpus, gpus)
    start = "troupe serve m --exit-on-stdin-close --host=127.0.0.1 --port=0"
    assert command == f"{start} {expected}".split()


def test_a_nested_setting_keeps_the_router_and_the_policy():
    options = deployment_options(
        {
            "request_router_config": {"request_routing_stats_period_s": 2},
            "autoscaling_config": {"max_replicas": 4},
        }
    )
    assert options["request_router_config"] == {
        "request_router_class": ThrashAvoidingRouter,
        "request_routing_stats_period_s": 2,
    }
    assert options["autoscaling_config"]["max_replicas"] == 4
    assert options["autoscaling_config"]["policy"]["policy_function"] is scale_on_waiting_choices
    assert "autoscaling_config" not in deployment_options({"num_replicas": 2})


@pytest.mark.parametrize(("ha_proxy", "has_default_router"), [("0", False), ("1", True)])
def test_serve_accepts_the_application_with_either_proxy(ha_proxy, has_default_router):
    # Ray reads the variable as it is imported. This is the check that deploying makes first.
    script = """if True:
        import troupe_ray
        from ray.serve._private.build_app import build_app
        app = troupe_ray.build_app({"model": "m"})
        built = build_app(app, name="a", make_deployment_handle=lambda *_: None)
        config = built.deployments[0]._deployment_config.request_router_config
        print(config.is_default_request_router())"""
    env = os.environ | {"RAY_SERVE_ENABLE_HA_PROXY": ha_proxy}
    output = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert output == f"{has_default_router}\n"


def test_the_package_accepts_only_the_release_of_ray_that_is_tested():
    project = tomllib.loads((ROOT / "tools" / "ray" / "pyproject.toml").read_text())["project"]
    requirements = map(Requirement, project["dependencies"])
    [accepted] = [each.specifier for each in requirements if each.name == "ray"]
    tested = Version(ray.__version__)
    nearby = [f"{tested.major}.{tested.minor + step}.0" for step in (-1, 0, 1)]
    assert [version in accepted for version in nearby] == [False, True, False]


@pytest.mark.parametrize(
    ("program", "flags", "message"),
    [
        (Path("/nowhere/troupe"), [], "cannot run '/nowhere/troupe' on this node"),
        (TROUPE, ["--no-such-flag"], "exited with status 2.*--no-such-flag"),
        (TROUPE, ["--log-level", "error"], "exited with status 1.*safetensors"),
    ],
)
def test_an_engine_that_cannot_start_says_why(tiny_model, program, flags, message):
    async def start():
        arguments = Arguments(model=str(tiny_model), program=str(program), flags=flags)
        engine = Engine(arguments.command(num_cpus=1, num_gpus=0))
        try:
            await engine.wait_until_ready()
        finally:
            await engine.stop()

    with pytest.raises(EngineError, match=f"(?s){message}"):
        asyncio.run(start())


def test_a_script_may_run_the_engine_as_its_child(tiny_model, tmp_path):
    script, status = tmp_path / "wrapper", tmp_path / "status"
    script.write_text(f'#!/bin/sh\n{shlex.quote(str(TROUPE))} "$@"\necho $? >"{status}"\n')
    script.chmod(0o755)

    async def serve():
        flags = ["--load-format", "dummy", "--served-model-name", "wrapped"]
        arguments = Arguments(model=str(tiny_model), program=str(script), flags=flags)
        engine = Engine(arguments.command(num_cpus=1, num_gpus=0))
        try:
            await asyncio.wait_for(engine.wait_until_ready(), 60)
            return await engine.get("/v1/models")
        finally:
            await engine.stop()

    assert "wrapped" in asyncio.run(serve())
    assert status.read_text() == "0\n"  # The signal went to the engine, and not to the script.
