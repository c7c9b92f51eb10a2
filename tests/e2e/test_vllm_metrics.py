"""The forms of /metrics, and the families and labels that it has because vLLM does."""

import json

import pytest
from harness import Metrics, failure_of, wait_until
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from wire import ENDLESS, Connection, endless_request, head, start_request

SHORT = {"prompt": [1, 2, 3], "max_tokens": 4, "ignore_eos": True}
OPEN_METRICS = "application/openmetrics-text"
# The values that vLLM 0.33.0 gives each label from the start.
LABEL_VALUES = {
    ("vllm:num_requests_waiting_by_reason", "reason"): "capacity deferred",
    ("vllm:admission_rejections_total", "reason"): "max_num_queued_reqs max_num_queued_tokens",
    (
        "vllm:prompt_tokens_cached_by_source_total",
        "source",
    ): "device host p2p disk external_unspecified",
    (
        "vllm:prompt_tokens_by_source_total",
        "source",
    ): "local_compute local_cache_hit external_kv_transfer",
    ("vllm:engine_sleep_state", "sleep_state"): "awake weights_offloaded discard_all",
    ("vllm:request_success_total", "finished_reason"): "stop length abort error repetition",
    ("vllm:tool_call_parser_invocations_total", "mode"): "streaming non_streaming",
    ("vllm:tool_call_parser_invocations_total", "outcome"): "tool_call no_tool_call",
    ("vllm:tool_call_parser_invocations_total", "request_type"): "chat_completions responses other",
}


@pytest.fixture(scope="module")
def server(tiny_server):
    flags = "--num-gpu-blocks-override", 1024, "--max-model-len", 4096, "--max-num-seqs", 4
    with tiny_server(*flags, "--max-num-queued-reqs", 1024, "--slo-ttft-ms", 1000) as server:
        yield server


def values_of(scrape, name, label):
    return {sample.labels[label] for sample in scrape.samples if sample.name == name}


def test_labels_have_all_of_vllms_values(server):
    scrape = server.metrics()
    for (name, label), values in LABEL_VALUES.items():
        assert values_of(scrape, name, label) == set(values.split()), name
    assert (
        scrape("vllm:engine_sleep_state")
        == scrape("vllm:engine_sleep_state", sleep_state="awake")
        == 1
    )
    for cache in ("external_prefix", "mm"):
        assert (
            scrape(f"vllm:{cache}_cache_queries_total")
            == scrape(f"vllm:{cache}_cache_hits_total")
            == 0
        )


def test_the_cache_is_described_in_pythons_spelling(server):
    labels = {
        "gpu_memory_utilization": "0.9",
        "kv_cache_size_tokens": str(1024 * 16),
        "kv_cache_max_concurrency": str(1024 * 16 / 4096),
        "kv_cache_memory_bytes": "None",
        "num_gpu_blocks_override": "1024",
        "num_cpu_blocks": "None",
        "sliding_window": "None",
    }
    assert server.metrics()("vllm:cache_config_info", **labels) == 1


def test_cached_tokens_come_from_the_device(server):
    for _ in range(2):
        server.complete(**SHORT | {"prompt": [9] * 33})
    assert server.metrics()("vllm:prompt_tokens_cached_by_source_total", source="device") == 32


def test_a_full_queue_shows_as_waiting_and_as_a_rejection_by_its_flag(server):
    with endless_request(server):
        assert server.http.post("/v1/completions", json=SHORT | {"n": 64}).status_code == 503
        scrape = server.metrics()
    server.wait_until_idle()
    waiting = scrape("vllm:num_requests_waiting_by_reason", reason="capacity")
    assert waiting == scrape("vllm:num_requests_waiting") > 0
    assert scrape("vllm:admission_rejections_total", reason="max_num_queued_reqs") == 1
    assert scrape("troupe_requests_missed_slo_total", reason="refused") == 1


def test_http_durations_and_sizes_cover_whole_replies_but_no_probe(tiny_server):
    route = {"handler": "/v1/completions"}
    with tiny_server() as server:
        bodies = [json.dumps(SHORT), json.dumps(SHORT | {"stream": True, "max_tokens": 300})]
        whole, stream = (server.http.post("/v1/completions", content=body) for body in bodies)
        server.http.get("/health")
        scrape = server.metrics()
        start_request(server, **ENDLESS).close()
        wait_until(lambda: server.metrics()("http_request_duration_seconds_count", **route) == 3)
    last = json.loads(stream.text.split("data: ")[-2])
    generating = (whole.json()["metrics"]["e2e_time_ms"] + last["metrics"]["e2e_time_ms"]) / 1e3
    assert scrape("http_request_duration_seconds_sum", method="POST", **route) >= generating - 1e-5
    assert scrape("http_request_size_bytes_sum", **route) == sum(map(len, bodies))
    assert scrape("http_response_size_bytes_sum", **route) == len(whole.content)
    assert values_of(scrape, "http_response_size_bytes_count", "handler") == {
        "/v1/models",
        "/v1/completions",
    }
    assert scrape("http_request_duration_highr_seconds_count") == 3
    assert scrape("http_requests_total", handler="/health") == 1


def test_flags_add_the_residency_of_blocks_the_estimates_and_other_buckets(tiny_server, server):
    flags = "--kv-cache-metrics", "--kv-cache-metrics-sample", 1, "--enable-mfu-metrics"
    buckets = "--custom-histogram-buckets", '{"kv_cache_residency": [0.5, 900]}'
    with tiny_server(*flags, *buckets, "--num-gpu-blocks-override", 4) as asked:
        for token in (1, 1, 1, 2, 3):
            asked.complete(**SHORT | {"prompt": [token] * 40})
        scrape = asked.metrics()
    assert "kv_block_lifetime" not in server.http.get("/metrics").text
    for name in ("lifetime", "idle_before_evict", "reuse_gap"):
        assert scrape(f"vllm:kv_block_{name}_seconds_count") > 0
        assert values_of(scrape, f"vllm:kv_block_{name}_seconds_bucket", "le") == {
            "0.5",
            "900.0",
            "+Inf",
        }
    for name in ("flops", "read_bytes", "write_bytes"):
        assert scrape(f"vllm:estimated_{name}_per_gpu_total") > 0
        assert server.metrics()(f"vllm:estimated_{name}_per_gpu_total") == 0


def test_bad_buckets_stop_the_start(tiny_server):
    failed = tiny_server("--custom-histogram-buckets", '{"request_latency": [2, 1]}')
    assert "rising bounds for request_latency" in failure_of(failed, (1, 2))


def test_open_metrics_has_the_samples_of_the_classic_text_and_exemplars(server):
    def steady(samples):
        moving = ("process_", "http_", "vllm:avg_")
        return [sample[:3] for sample in samples if not sample.name.startswith(moving)]

    name = server.complete(**SHORT, n=2)["id"]
    classic = server.wait_until_idle()
    text = server.http.get("/metrics", headers={"Accept": OPEN_METRICS}).text
    samples = [each for family in text_string_to_metric_families(text) for each in family.samples]
    assert steady(samples) == steady(classic.samples)
    named = {
        each.name
        for each in samples
        if each.exemplar and each.exemplar.labels == {"request_id": name}
    }
    latencies = {
        "time_to_first_token",
        "inter_token_latency",
        "e2e_request_latency",
        "request_queue_time",
    }
    assert named >= {f"vllm:{latency}_seconds_bucket" for latency in latencies}


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        ("*/*", "text/plain"),
        (f"{OPEN_METRICS};version=1.0.0,text/plain;version=0.0.4;q=0.5,*/*;q=0.1", OPEN_METRICS),
        (f"text/plain, {OPEN_METRICS}; q=0.9", "text/plain"),
        (f"{OPEN_METRICS};q=0", "text/plain"),
        (";,;q=,", "text/plain"),
    ],
)
def test_the_form_follows_the_accept_header(server, accept, expected):
    reply = server.http.get("/metrics", headers={"Accept": accept})
    assert reply.headers["Content-Type"].startswith(expected)
    assert reply.text.endswith("# EOF\n") == (expected == OPEN_METRICS)


@pytest.mark.parametrize(("accepted", "encoding"), [("br, GZIP;q=0.5", "gzip"), ("gzip;q=0", None)])
def test_gzip_follows_the_accept_encoding_header(server, accepted, encoding):
    reply = server.http.get("/metrics", headers={"Accept-Encoding": accepted})
    assert reply.headers.get("Content-Encoding") == encoding
    assert Metrics(reply.text)("troupe_build_info") == 1


def test_a_scrape_that_asks_for_nothing_gets_the_classic_text_uncompressed(server):
    with Connection(server, head("GET /metrics HTTP/1.1")) as connection:
        assert Metrics(connection.read_reply().body.decode())("troupe_build_info") == 1
