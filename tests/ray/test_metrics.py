"""Ray's endpoints have the engines' metrics, value for value."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from cluster import endless_request, eventually, total, wait_until_idle
from harness import ROOT, Metrics
from ray import serve
from ray.dashboard.modules.metrics.dashboards.serve_llm_dashboard_panels import (
    serve_llm_dashboard_config,
)

# These move on an idle engine, if only because it is scraped.
RESTLESS = ("process_", "http_requests_total", "vllm:avg_")


def samples_by_replica(cluster):
    replicas = {}
    for scrape in cluster.scrapes():
        for sample in Metrics(scrape).samples:
            if "ReplicaId" in sample.labels:
                replicas.setdefault(sample.labels["ReplicaId"], []).append(sample)
    return replicas


def differences(engine, mirrored):
    by_name = {}
    for sample in mirrored:
        by_name.setdefault(sample.name, []).append(sample)
    wrong = []
    for sample in engine.metrics().samples:
        values = [
            each.value
            for each in by_name.get("ray_" + sample.name.replace(":", "_"), [])
            if sample.labels.items() <= each.labels.items()
        ]
        is_equal = values == [pytest.approx(sample.value, rel=1e-12, abs=0)]
        if not (is_equal or (values and sample.name.startswith(RESTLESS))):
            wrong.append((sample, values))
    return wrong


def replica_id_of(engine):
    """Ray puts a replica's name in the title of its process, but not its id."""
    details = serve.context._get_global_client().get_serve_details()
    replicas = details["applications"]["pair"]["deployments"]["Troupe"]["replicas"]
    (replica,) = (each for each in replicas if each["pid"] == engine.process.ppid())
    return replica["replica_id"]


def wait_until_mirrored(cluster, engines):
    """Returns the engines' samples on Ray's endpoints, once each equals its engine's own."""
    ids = [replica_id_of(engine) for engine in engines]
    wrong = []

    def mirrored():
        found = samples_by_replica(cluster)
        wrong[:] = [
            difference
            for engine, replica in zip(engines, ids, strict=True)
            for difference in differences(engine, found.get(replica, []))
        ]
        return not wrong and [sample for replica in ids for sample in found[replica]]

    try:
        return eventually(mirrored)
    except AssertionError:
        pytest.fail(f"{len(wrong)} series differ, such as {wrong[:5]}")


def value(samples, name, **labels):
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def test_counters_buckets_and_sums_equal_the_engines_and_the_clients(cluster, engines, proxy):
    before = wait_until_mirrored(cluster, engines)

    def complete(size):
        reply = proxy.complete(prompt=[10] * 7 * size, n=2, max_tokens=size, ignore_eos=True)
        return reply.raise_for_status().json()

    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(complete, range(1, 9)))
    wait_until_idle(engines)
    after = wait_until_mirrored(cluster, engines)

    def growth(name, **labels):
        return value(after, name, **labels) - value(before, name, **labels)

    def usage(field):
        return sum(reply["usage"][field] for reply in replies)

    assert growth("ray_troupe_requests_total", outcome="length") == 8
    assert growth("ray_vllm_request_success_total", finished_reason="length") == 16
    assert growth("ray_troupe_prompt_tokens_total") == usage("prompt_tokens") == 7 * 36
    assert growth("ray_vllm_generation_tokens_total") == usage("completion_tokens") == 2 * 36
    assert growth("ray_vllm_request_generation_tokens_sum") == 2 * 36
    assert growth("ray_vllm_request_generation_tokens_bucket", le="5.0") == 2 * 5
    assert growth("ray_vllm_request_generation_tokens_bucket", le="+Inf") == 16
    assert growth("ray_troupe_request_output_tokens_bucket", le="10.0") == 5
    assert growth("ray_vllm_time_to_first_token_seconds_count") == 16
    e2e_seconds = sum(reply["metrics"]["e2e_time_ms"] for reply in replies) / 1000
    assert growth("ray_troupe_request_e2e_seconds_sum") == pytest.approx(e2e_seconds, abs=1e-6)
    choices = [choice for reply in replies for choice in reply["metrics"]["choices"]]
    lived = sum(choice["e2e_time_ms"] for choice in choices) / 1000
    assert growth("ray_troupe_choice_time_seconds_total") == pytest.approx(lived, abs=1e-6)
    assert growth("ray_troupe_work_tokens_total") == growth("ray_troupe_computed_tokens_total") > 0
    assert growth("ray_troupe_tenant_output_tokens_total", tenant="key-1") == 2 * 36
    assert growth("ray_http_request_size_bytes_count", handler="/v1/completions") == 8


def test_the_preempted_gauge_rises_under_thrashing_and_falls_after(cluster, engines):
    replica = replica_id_of(engines[0])

    def preempted():
        samples = samples_by_replica(cluster).get(replica, [])
        return value(samples, "ray_vllm_num_requests_preempted")

    with endless_request(engines[0]):
        eventually(lambda: preempted() > 0)
    wait_until_idle(engines)
    samples = wait_until_mirrored(cluster, engines)
    assert value(samples, "ray_vllm_num_requests_preempted") == 0
    preemptions = total(engines, "vllm:num_preemptions_total")
    assert value(samples, "ray_vllm_num_preemptions_total") == preemptions > 0


def test_rays_llm_dashboard_finds_every_metric_that_the_manual_does_not_except(
    cluster, engines, proxy
):
    panels = [panel for row in serve_llm_dashboard_config.rows for panel in row.panels]
    queries = " ".join(target.expr for panel in panels for target in panel.targets)
    queried = set(re.findall(r"ray_vllm_\w+", queries))
    assert "ray_vllm_time_to_first_token_seconds_bucket" in queried

    samples = wait_until_mirrored(cluster, engines)
    manual = (ROOT / "docs" / "ray.md").read_text()
    table = manual.partition("| Left empty |")[2].partition("\n\n")[0]
    lacking = tuple(re.findall(r"`(ray_vllm_\w+)\*?`", table))
    missing = queried - {sample.name for sample in samples}
    assert missing == {name for name in queried if name.startswith(lacking)}

    # The panels filter on the model's name, and find the replica's name by its WorkerId.
    shown = [sample for sample in samples if sample.name in queried]
    assert {sample.labels["model_name"] for sample in shown} == {"tiny"}
    wanted = {(sample.labels["WorkerId"], sample.labels["ReplicaId"]) for sample in shown}
    assert len(wanted) == 2

    def joined():
        proxy.http.get("/version")
        return wanted <= {
            (sample.labels["WorkerId"], sample.labels["replica"])
            for scrape in cluster.scrapes()
            for sample in Metrics(scrape).samples
            if sample.name == "ray_serve_deployment_request_counter_total"
        }

    eventually(joined)
