"""The routes and the header that show the engine's numbers."""

import json
import math
import re
import time
from contextlib import ExitStack
from urllib.parse import quote

import pytest
from harness import wait_until
from wire import ENDLESS, start_request

SHORT = {"prompt": [1, 2, 3], "max_tokens": 4, "ignore_eos": True}
LOAD_FORMAT = "endpoint-load-metrics-format"
LOAD_NAMES = {"kv_cache_usage_perc", "num_requests_waiting", "num_requests_preempted"}
LEGACY_FAMILIES = {
    "vllm:time_per_output_token_seconds",
    "vllm:gpu_cache_usage_perc",
    "vllm:gpu_prefix_cache_queries_total",
    "vllm:gpu_prefix_cache_hits_total",
    "vllm:avg_prompt_throughput_toks_per_s",
    "vllm:avg_generation_throughput_toks_per_s",
}


@pytest.fixture(scope="module")
def server(tiny_server):
    with tiny_server("--max-num-seqs", 4, "--num-gpu-blocks-override", 1024) as server:
        yield server


@pytest.fixture(scope="module")
def plain(tiny_server):
    with tiny_server("--no-legacy-metrics", "--no-enable-per-request-metrics") as server:
        yield server


def record_of(server, request_id):
    return server.get(f"/requests/{quote(request_id, safe='')}")


def listed_ids(server, query=""):
    return [record["id"] for record in server.get(f"/requests{query}")["data"]]


def samples_of_json(families):
    """Yields (name, labels, value) for each line that the text format would have."""
    for name, family in families.items():
        for series in family["series"]:
            labels = series["labels"]
            if family["type"] in ("gauge", "counter"):
                yield name, labels, series["value"]
                continue
            yield f"{name}_sum", labels, series["sum"]
            yield f"{name}_count", labels, series["count"]
            if family["type"] == "summary":
                continue
            for bucket in [*series["buckets"], {"le": math.inf, "count": series["count"]}]:
                yield f"{name}_bucket", labels | {"le": bucket["le"]}, bucket["count"]


def comparable(samples):
    """Zeroes the values that move with the clock or with the scrape itself."""
    return {
        (name, frozenset((k, float(v) if k == "le" else v) for k, v in labels.items())): (
            0 if name.startswith(("process_", "http_", "vllm:avg_")) else value
        )
        for name, labels, value, *_ in samples
    }


def family_types(server):
    return dict(re.findall(r"^# TYPE (\S+) (\S+)$", server.http.get("/metrics").text, re.MULTILINE))


def parse_load(header, expected_format):
    found_format, _, payload = header.partition(" ")
    assert found_format == expected_format
    if found_format == "JSON":
        return json.loads(payload)["named_metrics"]
    pairs = [re.fullmatch(r"named_metrics\.(\w+)=(\S+)", pair) for pair in payload.split(", ")]
    return {pair[1]: float(pair[2]) for pair in pairs}


def test_json_metrics_equal_what_prometheus_parses(server):
    server.complete(**SHORT, n=3)
    server.get("/metrics.json")  # So that its own series of http_requests_total exists.
    server.metrics()
    scrape = server.wait_until_idle()
    families = server.get("/metrics.json")["metrics"]
    assert comparable(samples_of_json(families)) == comparable(scrape.samples)
    assert {name: family["type"] for name, family in families.items()} == family_types(server)


def test_json_metrics_give_the_time_and_the_engines_settings(server):
    before = time.time()
    body = server.get("/metrics.json")
    assert before - 1e-3 <= body["time"] <= time.time()
    settings = {"model_name": server.model, "max_num_seqs": 4, "num_blocks": 1024}
    assert settings.items() <= body["engine"].items()


def test_bounds_are_spelled_as_python_prints_floats(server):
    bounds = {sample.labels.get("le") for sample in server.metrics().samples} - {None}
    assert {"0.001", "1.0", "2.5", "2560.0", "+Inf"} <= bounds
    assert [bound for bound in bounds - {"+Inf"} if bound != repr(float(bound))] == []


def test_a_record_holds_the_metrics_of_its_reply(server):
    before = time.time()
    reply = server.complete(**SHORT | {"prompt": [[1, 2], [3]]}, n=3)
    record = record_of(server, reply["id"])
    assert record["metrics"] == reply["metrics"]
    assert (record["n"], record["outcome"], record["error"]) == (3, "length", None)
    assert before - 1e-3 <= record["arrival_time"] <= time.time()
    assert server.get("/requests?limit=1") == {"object": "list", "data": [record], "in_flight": []}


def test_a_record_holds_the_metrics_of_its_streams_last_chunk(server):
    *_, last = server.stream("/v1/completions", **SHORT, n=2)
    assert record_of(server, last["id"])["metrics"] == last["metrics"]


def test_the_moments_of_a_record_agree_with_its_intervals(server):
    record = record_of(server, server.complete(**SHORT, n=6)["id"])
    assert [moments["index"] for moments in record["timelines"]] == list(range(6))
    for moments, choice in zip(record["timelines"], record["metrics"]["choices"], strict=True):
        intervals = {
            "intake_time_ms": moments["queued_ms"],
            "queue_time_ms": moments["scheduled_ms"] - moments["queued_ms"],
            "time_to_first_token_ms": moments["first_token_ms"] - moments["scheduled_ms"],
            "generation_time_ms": moments["last_token_ms"] - moments["first_token_ms"],
            "e2e_time_ms": moments["finished_ms"],
        }
        # Three roundings to a microsecond.
        assert {name: choice[name] for name in intervals} == pytest.approx(intervals, abs=0.002)


def test_an_aborted_request_has_a_record_with_nulls_for_what_never_happened(server):
    with start_request(server, **ENDLESS, request_id="abandoned"):
        assert record_of(server, "cmpl-abandoned")["outcome"] is None
    server.wait_until_idle()
    record = record_of(server, "cmpl-abandoned")
    choice, moments = record["metrics"]["choices"][-1], record["timelines"][-1]
    assert (record["outcome"], choice["finish_reason"]) == ("abort", "abort")
    assert (choice["queue_time_ms"], choice["output_tokens"]) == (None, 0)
    assert (moments["scheduled_ms"], moments["first_token_ms"]) == (None, None)
    assert moments["finished_ms"] == choice["e2e_time_ms"]


@pytest.mark.parametrize("name", ["a/b/", '<img src="x">&amp;', "100% ?#+", "a%2Fb", "naïve 鳥"])
def test_a_record_is_found_by_any_id(server, name):
    server.complete(**SHORT, request_id=name)
    assert record_of(server, f"cmpl-{name}")["id"] == f"cmpl-{name}"


def test_a_slash_in_an_id_needs_no_escape(server):
    server.complete(**SHORT, request_id="job/7")
    assert server.get("/requests/cmpl-job/7")["id"] == "cmpl-job/7"


def test_a_repeated_id_is_listed_twice_and_finds_the_newer_record(server):
    server.complete(**SHORT, request_id="again")
    newer = server.complete(**SHORT, request_id="again", n=2)
    assert listed_ids(server, "?limit=2") == ["cmpl-again"] * 2
    assert record_of(server, "cmpl-again")["metrics"] == newer["metrics"]


def test_an_unknown_id_is_404_and_is_named(server):
    error = server.http.get("/requests/nobody").json()["error"]
    assert (error["code"], error["param"]) == (404, "id")
    assert "nobody" in error["message"]


def test_a_limit_keeps_the_newest_records(server):
    ids = [server.complete(**SHORT)["id"] for _ in range(3)]
    assert listed_ids(server, "?limit=2") == [ids[2], ids[1]]
    assert listed_ids(server, "?limit=0") == []
    assert listed_ids(server, "?limit=5000") == listed_ids(server)


@pytest.mark.parametrize("limit", ["-1", "1.5", "ten", ""])
def test_a_limit_that_is_no_count_is_400(server, limit):
    error = server.http.get(f"/requests?limit={limit}").json()["error"]
    assert (error["code"], error["param"]) == (400, "limit")


def test_only_the_last_thousand_requests_and_the_slowest_are_kept(tiny_server):
    with tiny_server() as server:
        slow = server.complete(prompt=[1], max_tokens=200, ignore_eos=True, n=20)
        ids = [server.complete(prompt=[1], max_tokens=1)["id"] for _ in range(1030)]
        assert listed_ids(server) == ids[:29:-1]
        points = server.get("/history?seconds=600")["points"]
        latencies = [each for point in points for each in point["latency"].values() if each]
        slowest = {each["slowest"]["id"] for each in latencies if each["slowest"]}
        assert set(listed_ids(server, "?limit=5000")) == slowest | set(ids[30:])
        dropped = next(name for name in ids[:30] if name not in slowest)
        assert server.http.get(f"/requests/{dropped}").status_code == 404
        record = record_of(server, slow["id"])
    assert (record["omitted_choices"], len(record["metrics"]["choices"])) == (4, 16)
    assert record["metrics"] | {"choices": None} == slow["metrics"] | {"choices": None}


def test_a_record_holds_no_prompt_or_output_text(server):
    reply = server.complete(prompt="my secret", max_tokens=20, ignore_eos=True, stop="hidden")
    text = json.dumps(record_of(server, reply["id"]))
    fingerprint = server.get("/metrics.json")["engine"]["system_fingerprint"]
    words = set(re.findall(r': "([^"]*)"', text)) - {fingerprint}
    assert words == {reply["id"], "length", "finished", "default"}  # The last names the weights.
    lists = set(re.findall(r'"(\w+)": \[["\d]', text))
    assert lists == {"acceptance_histogram"}, "no list of strings or of token ids"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("load_format", ["TEXT", "JSON"])
def test_the_load_header_shows_the_queue_behind_a_request(server, load_format, stream):
    # The first request holds the probe back until the last is queued behind it.
    with ExitStack() as stack:
        first = stack.enter_context(start_request(server, **ENDLESS))
        wait_until(lambda: server.metrics()("vllm:kv_cache_usage_perc") > 0)
        headers = [f"{LOAD_FORMAT}: {load_format}"]
        probe = stack.enter_context(start_request(server, headers, **SHORT, stream=stream))
        stack.enter_context(start_request(server, **ENDLESS))
        first.close()
        load = parse_load(probe.read_head().headers["endpoint-load-metrics"], load_format)
    server.wait_until_idle()
    assert load.keys() == LOAD_NAMES
    assert 0 < load["kv_cache_usage_perc"] <= 1
    assert ENDLESS["n"] / 2 < load["num_requests_waiting"] <= ENDLESS["n"] + 1


@pytest.mark.parametrize("load_format", ["TEXT", "JSON"])
def test_the_load_header_counts_preempted_choices(tiny_server, load_format):
    def load_with_a_preemption():
        reply = server.http.get("/health", headers={LOAD_FORMAT: load_format})
        load = parse_load(reply.headers["endpoint-load-metrics"], load_format)
        return load if load["num_requests_preempted"] else None

    flags = "--num-gpu-blocks-override", 16, "--admission-policy", "optimistic"
    with tiny_server(*flags) as server, start_request(server, **ENDLESS | {"max_tokens": 240}):
        load = wait_until(load_with_a_preemption)
    assert load["num_requests_preempted"] <= load["num_requests_waiting"]


@pytest.mark.parametrize("headers", [{}, {LOAD_FORMAT: "XML"}])
def test_no_load_header_is_sent_unless_a_known_format_is_asked_for(server, headers):
    reply = server.http.post("/v1/completions", json=SHORT, headers=headers)
    assert reply.status_code == 200
    assert "endpoint-load-metrics" not in reply.headers


def test_no_legacy_metrics_drops_the_aliases_and_nothing_else(server, plain):
    assert family_types(server).keys() - family_types(plain).keys() == LEGACY_FAMILIES
    assert not LEGACY_FAMILIES & plain.get("/metrics.json")["metrics"].keys()


def test_without_per_request_metrics_replies_have_none_but_records_remain(plain):
    reply = plain.complete(**SHORT)
    chunks = list(plain.stream("/v1/completions", **SHORT, stream_options={"include_usage": True}))
    assert not any("metrics" in body for body in [reply, *chunks])
    assert record_of(plain, reply["id"])["metrics"]["output_tokens"] == SHORT["max_tokens"]


def test_no_label_takes_a_value_from_a_request(server):
    server.complete(**SHORT, request_id="CANARY", user="CANARY", cache_salt="CANARY")
    server.http.post("/v1/completions", json=SHORT | {"model": "CANARY"})
    server.http.get("/CANARY")
    server.http.get("/requests/CANARY?CANARY=1")
    server.http.request("CANARY", "/health")
    assert "CANARY" not in server.http.get("/metrics").text


def test_http_replies_are_counted_by_method_status_and_route(tiny_server):
    with tiny_server() as server:
        server.complete(**SHORT)
        list(server.stream("/v1/completions", **SHORT))
        server.http.post("/v1/completions", json={})
        for path in ["/requests/a", "/requests/b", "/nowhere", "/dashboard"]:
            server.http.get(path)
        samples = server.metrics().samples
    counts = {
        (sample.labels["method"], sample.labels["status"], sample.labels["handler"]): sample.value
        for sample in samples
        if sample.name == "http_requests_total"
    }
    assert counts == {
        ("GET", "2xx", "/v1/models"): 1,
        ("POST", "2xx", "/v1/completions"): 2,
        ("POST", "4xx", "/v1/completions"): 1,
        ("GET", "4xx", "/requests/{id}"): 2,
        ("GET", "4xx", "none"): 1,
        ("GET", "2xx", "/dashboard"): 1,
    }
