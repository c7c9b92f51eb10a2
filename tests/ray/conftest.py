import os

# Before Ray is imported: no call may start a cluster by itself.
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"

import pytest
from cluster import (
    API_KEY,
    MOCK,
    PROXY,
    Cluster,
    Endpoint,
    isolation_fault,
    wait_for_engines,
    wait_until_idle,
)
from harness import TROUPE, write_tiny_model
from ray import serve
from troupe_ray import build_app


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def cluster():
    if fault := isolation_fault():
        pytest.skip(f"Ray starts only under tests/ray/isolated, which needs namespaces: {fault}")
    with Cluster(metrics_report_interval_ms=2000) as cluster:
        cluster.add_node()
        yield cluster


@pytest.fixture(scope="session")
def tiny_arguments(tiny_model):
    """The KV cache holds 1,024 tokens, so a request with many choices thrashes."""
    flags = f"""--load-format dummy --served-model-name tiny --api-key {API_KEY}
        --num-gpu-blocks-override 64 --max-model-len 1024 --admission-policy optimistic
        --max-num-queued-reqs 1024 --max-body-bytes 100k --otlp-traces-endpoint {MOCK}"""
    return {"model": str(tiny_model), "program": str(TROUPE), "flags": flags.split()}


@pytest.fixture
def engines(cluster, tiny_arguments):
    """The engines of the application "pair", which has a replica on each node."""
    if "pair" not in serve.status().applications:
        config = {
            "num_replicas": 2,
            "health_check_period_s": 0.5,
            "logging_config": {"enable_access_log": False},
        }
        serve.run(build_app(tiny_arguments | {"deployment_config": config}), name="pair")
    engines = wait_for_engines("pair", 2)
    wait_until_idle(engines)
    return engines


@pytest.fixture
def proxy(engines):
    return Endpoint(PROXY)
