"""Benchmarks one engine at its own port and through Ray's proxy.

Usage: tests/ray/isolated build/venv/bin/python tests/ray/proxy_cost.py MODEL_FOLDER
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from cluster import PROXY, Cluster, wait_for_engines
from harness import TROUPE, write_tiny_model
from ray import serve
from troupe_ray import build_app

# Each is requests, concurrency and output tokens. The tiny model leaves only the proxy's cost.
TINY_WORKLOADS = [(50, 1, 1), (128, 32, 1), (32, 32, 128)]
REAL_WORKLOADS = [(2, 1, 48), (16, 16, 32)]


def compare(model, flags, threads, workloads):
    config = {"ray_actor_options": {"num_cpus": threads}}
    args = {"model": model, "program": str(TROUPE), "flags": flags, "deployment_config": config}
    serve.run(build_app(args), name="cost")
    (engine,) = wait_for_engines("cost", 1)
    for requests, concurrency, output in workloads:
        command = f"""bench serve direct={engine.url} proxy={PROXY} --vocab-size 256 --input-len 8
            --num-prompts {requests} --max-concurrency {concurrency} --output-len {output}"""
        subprocess.run([TROUPE, *command.split()], check=True)
    serve.delete("cost")


def main(model):
    cores = len(os.sched_getaffinity(0))
    with Cluster(cpus_per_node=cores), tempfile.TemporaryDirectory() as folder:
        compare(model, [], cores, REAL_WORKLOADS)
        compare(str(write_tiny_model(Path(folder))), ["--load-format", "dummy"], 1, TINY_WORKLOADS)


if __name__ == "__main__":
    main(*sys.argv[1:])
