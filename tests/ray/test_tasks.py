"""Vectors, adapters and orders pass through Ray's proxy like any other request."""

import struct
from contextlib import contextmanager

import pytest
from adapters import ADAPTERS, copy_model, expected_of, lora_flags
from cluster import API_KEY, PROXY, Endpoint, eventually, wait_for_engines
from harness import TROUPE
from ray import serve
from test_control import CHANGING
from troupe_ray import build_app


@contextmanager
def only_app(model, *flags, **config):
    """Yields the proxy and the one engine."""
    for name in serve.status().applications:
        serve.delete(name)
    flags = ["--served-model-name", "base", "--api-key", API_KEY, *flags]
    arguments = {"model": str(model), "program": str(TROUPE), "flags": flags}
    serve.run(build_app(arguments | {"deployment_config": config}), name="one")
    try:
        yield Endpoint(PROXY), wait_for_engines("one", 1)[0]
    finally:
        serve.delete("one")


def test_an_embedder_gives_its_own_vectors_in_json_and_as_bytes(cluster, tiny_model):
    texts = ["A cat", "A kitten 河"]
    with only_app(tiny_model, "--load-format", "dummy", "--convert", "embed") as (proxy, engine):
        direct, relayed = (
            [
                each.embedding
                for each in end.openai.embeddings.create(model="base", input=texts).data
            ]
            for end in (engine, proxy)
        )
        assert relayed == direct
        raw = proxy.http.post("/v1/embeddings", json={"input": texts, "encoding_format": "bytes"})
        assert list(struct.unpack("128f", raw.content)) == direct[0] + direct[1]
        assert "metadata" in raw.headers
        ranked = proxy.http.post("/v1/rerank", json={"query": texts[1], "documents": texts})
        assert [result["index"] for result in ranked.json()["results"]] == [1, 0]
        assert engine.metrics()("troupe_requests_total", outcome="stop") == 4


def test_an_adapter_answers_to_its_name_and_its_gauge_reaches_ray(cluster, tmp_path):
    expected = expected_of("llama")
    flags = ["--dtype", "float32", *lora_flags(tuned=ADAPTERS / "llama")]
    with only_app(copy_model(tmp_path), *flags) as (proxy, _):
        scored = {"prompt": expected["tokens"], "echo": True, "logprobs": 0, "max_tokens": 0}
        (choice,) = proxy.complete(model="tuned", **scored).json()["choices"]
        logprobs = choice["logprobs"]["token_logprobs"][1:]
        assert logprobs == pytest.approx(expected["logprobs"], abs=1e-4)
        assert eventually(lambda: "ray_vllm_lora_requests_info{" in "".join(cluster.scrapes()))


@pytest.mark.parametrize(
    ("config", "status"), [({}, 200), ({"autoscaling_config": {"max_replicas": 2}}, 409)]
)
def test_an_order_passes_only_if_no_other_replica_may_come(cluster, tiny_model, config, status):
    flags = "--load-format", "dummy", "--enable-control-routes"
    with only_app(tiny_model, *flags, **config) as (proxy, _):
        assert proxy.http.post("/pause?mode=keep").status_code == status
        assert proxy.http.get("/is_paused").json() == {"is_paused": status == 200}


def test_no_order_reaches_just_one_of_two_replicas(proxy):
    for route in [*CHANGING, "v1/load_lora_adapter", "v1/unload_lora_adapter", "%70ause/"]:
        reply = proxy.http.post(f"/{route}", json={})
        assert reply.status_code == 409, route
        assert "only one of up to 2 replicas" in reply.json()["error"]["message"]
