"""The example configuration under `serve run`, through a replica's whole life."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from cluster import (
    PATIENCE,
    PROXY,
    Endpoint,
    endless_request,
    engine_processes,
    eventually,
    wait_for_engines,
)
from harness import ROOT, Metrics
from ray import serve


@pytest.fixture
def example(cluster, tiny_arguments, tmp_path):
    """Replaces whatever ran with the example, on the tiny model and with short periods."""
    for name in serve.status().applications:
        serve.delete(name)
    config = yaml.safe_load((ROOT / "tools" / "ray" / "serve.yaml").read_text())
    config["proxy_location"] = "HeadOnly"
    (app,) = config["applications"]
    app["route_prefix"] = "/llm"
    app["args"] |= tiny_arguments
    app["args"]["deployment_config"]["autoscaling_config"] |= {
        "metrics_interval_s": 0.5,
        "look_back_period_s": 2,
        "downscale_delay_s": 1,
    }
    (tmp_path / "serve.yaml").write_text(yaml.safe_dump(config))
    command = ["run", tmp_path / "serve.yaml", "--address", cluster.address, "--non-blocking"]
    subprocess.run(
        [Path(sys.executable).with_name("serve"), *command], check=True, timeout=PATIENCE
    )
    yield app["name"]
    serve.delete(app["name"])


def test_a_standing_queue_adds_a_replica_which_goes_when_idle(cluster, example):
    (engine,) = wait_for_engines(example, 1)
    assert "--threads=1" in engine.process.cmdline()
    proxy = Endpoint(f"{PROXY}/llm")
    eventually(lambda: proxy.http.get("/health").status_code == 200)
    with endless_request(proxy):
        wait_for_engines(example, 2)
    wait_for_engines(example, 1)

    # A request that ends just before its replica does is still counted.
    before = count_detokenized(cluster)
    assert proxy.http.post("/detokenize", json={"tokens": [10]}).status_code == 200
    serve.delete(example)
    eventually(lambda: not engine_processes())
    assert count_detokenized(cluster) == before + 1


def count_detokenized(cluster):
    return sum(
        sample.value
        for scrape in cluster.scrapes()
        for sample in Metrics(scrape).samples
        if sample.name == "ray_http_requests_total" and sample.labels["handler"] == "/detokenize"
    )
