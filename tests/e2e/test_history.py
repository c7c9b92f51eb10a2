"""/history, the filters of /requests, requests in flight, /timeline, and the walls on them."""

import json
import math
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
from harness import wait_until
from wire import ENDLESS, endless_request, start_request

SHORT = {"prompt": [1, 2, 3], "max_tokens": 4, "ignore_eos": True}
ADMIN, ALICE, BOB = "admin-secret", "alice-secret", "bob-secret"


@pytest.fixture(scope="module")
def loaded(tiny_server, tmp_path_factory):
    """The history, a scrape and the JSON Lines of a server that has had mixed load."""
    stats = tmp_path_factory.mktemp("history") / "stats.jsonl"
    random = Random(1)
    sizes = [
        (random.randint(1, 300), random.randint(2, 40), random.randint(1, 4)) for _ in range(120)
    ]
    flags = "--max-num-seqs", 8, "--slo-ttft-ms", 600_000, "--stat-logger", f"jsonl:{stats}"
    with tiny_server(*flags) as server, ThreadPoolExecutor(6) as pool:

        def complete(size):
            server.complete(prompt=[7] * size[0], max_tokens=size[1], n=size[2], ignore_eos=True)

        list(pool.map(complete, sizes))
        endless_request(server, n=2).close()
        scrape = server.wait_until_idle()
        history = server.get("/history?seconds=600")
        assert scrape("troupe_stat_logger_dropped_total", logger="jsonl") == 0
        server.process.terminate()
        assert server.process.wait(timeout=60) == 0
    return history, scrape, [json.loads(line) for line in stats.read_text().splitlines()]


@pytest.fixture(scope="module")
def server(tiny_server):
    with tiny_server("--max-num-seqs", 4, "--api-key", ADMIN, ALICE, BOB) as server:
        yield server


def get(server, key, path, **headers):
    return server.http.get(path, headers={"Authorization": f"Bearer {key}", **headers})


def complete(server, key, name, **body):
    headers = {"Authorization": f"Bearer {key}"}
    body = SHORT | {"request_id": name} | body
    return server.http.post("/v1/completions", json=body, headers=headers).raise_for_status().json()


def ids(server, query, key=ADMIN, field="data"):
    return [record["id"] for record in get(server, key, f"/requests?{query}").json()[field]]


def samples_of(lines, latency):
    steps = [line for line in lines if line["type"] == "step"]
    requests = [line["metrics"] for line in lines if line["type"] == "request"]
    return {
        "ttft": [each for step in steps for each in step["samples"]["arrival_to_first_token_ms"]],
        "itl": [each for step in steps for each in step["samples"]["itl_ms"]],
        "e2e": [request["e2e_time_ms"] for request in requests],
        "queue": [request["queue_time_ms"] for request in requests],
        "step": [step["work"]["duration_ms"] for step in steps if step["work"]],
    }[latency]


@pytest.mark.parametrize("latency", ["ttft", "itl", "e2e", "queue", "step"])
def test_percentiles_are_within_1_percent_of_those_of_the_logged_samples(loaded, latency):
    history, _, lines = loaded
    samples, served = sorted(samples_of(lines, latency)), history["total"]["latency"][latency]
    assert served["count"] == len(samples) > 100
    assert served["max_ms"] == samples[-1]
    for percent in (50, 90, 95, 99):
        exact = samples[math.ceil(percent * len(samples) / 100) - 1]
        # Both are rounded to a microsecond.
        assert served[f"p{percent}_ms"] == pytest.approx(exact, rel=0.01, abs=0.0011)
        assert served[f"p{percent}_ms"] <= served["max_ms"]


@pytest.mark.parametrize(
    ("latency", "field"),
    [("ttft", "arrival_to_first_token_ms"), ("itl", "max_itl_ms"), ("e2e", "e2e_time_ms")],
)
def test_the_slowest_request_is_the_one_with_that_sample(loaded, latency, field):
    history, _, lines = loaded
    records = {line["id"]: line for line in lines if line["type"] == "request"}
    served = history["total"]["latency"][latency]
    record = records[served["slowest"]["id"]]
    assert max(choice[field] or 0 for choice in record["metrics"]["choices"]) == served["max_ms"]
    assert served["slowest"]["time"] == pytest.approx(record["arrival_time"], abs=1)
    assert served["slowest"] in [
        (p["latency"][latency] or {}).get("slowest") for p in history["points"]
    ]


def test_the_history_adds_up_to_the_counters(loaded):
    history, scrape, _ = loaded
    total = history["total"]
    assert (
        sum(point["tokens"]["output"] for point in history["points"]) == total["tokens"]["output"]
    )
    assert total["tokens"]["output"] == scrape("vllm:generation_tokens_total")
    assert total["tokens"]["computed"] == scrape("troupe_computed_tokens_total")
    assert total["work_tokens"]["abandoned"] > 0
    for fate, count in total["work_tokens"].items():
        assert count == scrape("troupe_work_tokens_total", fate=fate)
    for cause, seconds in total["time_seconds"].items():
        assert seconds == pytest.approx(scrape("troupe_choice_time_seconds_total", cause=cause))
    for name in (
        "requests",
        "prompt_tokens",
        "output_tokens",
        "device_seconds",
        "kv_block_seconds",
    ):
        counted = scrape(f"troupe_tenant_{name}_total", tenant="default")
        assert total["tenants"]["default"][name] == pytest.approx(counted)
        assert counted > 0


def test_the_counters_add_up_to_the_log(loaded):
    _, scrape, lines = loaded
    steps = [line for line in lines if line["type"] == "step"]
    settled = sum(sum(step.get("work_tokens", {}).values()) for step in steps)
    assert settled == scrape("troupe_work_tokens_total") == scrape("troupe_computed_tokens_total")
    choices = [c for line in lines if line["type"] == "request" for c in line["metrics"]["choices"]]
    lived = sum(choice["e2e_time_ms"] for choice in choices) / 1e3
    assert scrape("troupe_choice_time_seconds_total") == pytest.approx(lived)


def test_an_abandoned_request_misses_the_objectives(loaded):
    history, scrape, _ = loaded
    assert scrape("troupe_requests_within_slo_total") == 120
    assert scrape("troupe_requests_missed_slo_total", reason="abort") == 1
    assert history["total"]["requests"]["missed_slo"] == 1


def test_without_objectives_an_abandoned_request_misses_nothing(server):
    with start_request(server, [f"Authorization: Bearer {ADMIN}"], **ENDLESS | {"n": 1}):
        pass
    assert server.wait_until_idle()("troupe_requests_missed_slo_total") == 0


def test_a_request_in_flight_says_what_it_is_doing_and_only_to_its_tenant(server):
    with (
        start_request(server, [f"Authorization: Bearer {ALICE}"], **ENDLESS, request_id="a"),
        start_request(server, [f"Authorization: Bearer {BOB}"], **ENDLESS, request_id="b"),
    ):
        wait_until(lambda: get(server, ALICE, "/requests/cmpl-a").json()["state"] == "decoding")
        record = get(server, ALICE, "/requests/cmpl-a").json()
        assert ids(server, "choices=0", field="in_flight") == ["cmpl-a", "cmpl-b"]
        assert ids(server, "choices=0", BOB, "in_flight") == ["cmpl-b"]
        assert ids(server, "tenant=key-2", BOB, "in_flight") == []
        assert ids(server, "state=finished", field="in_flight") == []
        assert get(server, BOB, "/requests/cmpl-a").status_code == 404
        assert "cmpl-a" in get(server, ADMIN, "/timeline").text
        assert "cmpl-a" not in get(server, BOB, "/timeline").text
        assert "cmpl-a" not in get(server, BOB, "/requests").text
        assert server.metrics()("troupe_oldest_waiting_seconds") > 0
    assert server.wait_until_idle()("troupe_oldest_waiting_seconds") == 0
    metrics = record["metrics"]
    assert (record["outcome"], metrics["choices"][-1]["state"]) == (None, "waiting_for_slot")
    assert sum(metrics["breakdown_ms"].values()) == pytest.approx(metrics["e2e_time_ms"], abs=0.01)


def test_finished_requests_are_filtered_and_sorted(server):
    since = f"since={time.time()}"
    complete(server, ALICE, "first")
    complete(server, BOB, "second", max_tokens=300)
    between = time.time()
    with start_request(server, [f"Authorization: Bearer {BOB}"], **ENDLESS, request_id="left"):
        pass
    server.wait_until_idle()
    assert ids(server, since) == ["cmpl-left", "cmpl-second", "cmpl-first"]
    assert ids(server, f"{since}&until={between}") == ["cmpl-second", "cmpl-first"]
    assert ids(server, f"{since}&tenant=key-2") == ["cmpl-first"]
    assert ids(server, f"{since}&outcome=abort,error") == ["cmpl-left"]
    assert ids(server, f"{since}&tenant=key-3", ALICE) == ids(server, "state=in_flight") == []
    for order, field in [("slowest", "e2e_time_ms"), ("slowest_itl", "max_itl_ms")]:
        records = server.get(f"/requests?sort={order}&choices=0")["data"]
        times = [record["metrics"][field] or 0 for record in records]
        assert times == sorted(times, reverse=True)
        assert not any("timelines" in each or "choices" in each["metrics"] for each in records)


def test_a_time_tells_requests_with_one_id_apart(server):
    replies = [complete(server, ADMIN, "twin", n=n) for n in (1, 2)]
    for record, reply in zip(server.get("/requests?limit=2")["data"], replies[::-1], strict=True):
        found = server.get(f"/requests/cmpl-twin?at={record['arrival_time']}")
        assert found["metrics"] == reply["metrics"]


@pytest.mark.parametrize("path", ["/history", "/timeline", "/requests", "/metrics"])
def test_a_tenant_gets_no_id_of_another(server, path):
    complete(server, ALICE, "of-alice", max_tokens=50)
    slowest = server.get("/history")["total"]["latency"]["e2e"]["slowest"]
    owner = {"key-1": ADMIN, "key-2": ALICE, "key-3": BOB}[slowest["tenant"]]
    name = slowest["id"] if path == "/history" else "cmpl-of-alice"
    if path != "/history":
        owner = ALICE
    for key in (ADMIN, ALICE, BOB, "wrong"):
        reply = get(server, key, path, Accept="application/openmetrics-text")
        assert (f'"{name}"' in reply.text or f': {name}"' in reply.text) == (key in (ADMIN, owner))


def test_a_tenant_gets_neither_the_bill_of_another_nor_the_steps(server):
    for key in (ALICE, BOB):
        complete(server, key, "billed")
    families = get(server, BOB, "/metrics.json").json()["metrics"].values()
    tenants = {series["labels"].get("tenant") for each in families for series in each["series"]}
    assert tenants == {None, "key-3"}
    assert get(server, BOB, "/history").json()["total"]["tenants"].keys() == {"key-3"}
    names = {event["name"] for event in get(server, BOB, "/timeline").json()["traceEvents"]}
    assert names & {"decode", "decode step", "prefill step", "load"} == {"decode"}


def test_the_timeline_has_the_steps_and_the_choices_of_a_request(server):
    name = '"<b>\n'
    metrics = complete(server, ADMIN, name, n=2)["metrics"]
    events = server.get("/timeline?seconds=60")["traceEvents"]
    (process,) = [
        e["pid"] for e in events if e.get("args", {}).get("name") == f"key-1: cmpl-{name}"
    ]
    slices = [event for event in events if event["ph"] == "X" and event["pid"] == process]
    for whole, choice in zip(
        [s for s in slices if s["name"] == "length"], metrics["choices"], strict=True
    ):
        assert whole["dur"] / 1e3 == choice["e2e_time_ms"]
        assert whole["args"]["own_ms"] == choice["breakdown_ms"]["own"]
        phases = [each for each in slices if each["tid"] == whole["tid"] and each != whole]
        assert [phase["name"] for phase in phases] == ["intake", "queue", "prefill", "decode"]
        assert sum(phase["dur"] for phase in phases) == whole["dur"]
    steps = [e for e in events if e["name"].endswith(" step") and e["ts"] >= whole["ts"]]
    assert sum(step["args"]["decode_tokens"] for step in steps) == 2 * 3


@pytest.mark.parametrize(
    ("target", "name"),
    [
        ("/history?seconds=0", "seconds"),
        ("/history?seconds=3601", "seconds"),
        ("/history?step=nan", "step"),
        ("/history?end=1798228625017", "end"),
        ("/history?points=no", "points"),
        ("/timeline?seconds=-1", "seconds"),
        ("/requests?outcome=stop,lost", "outcome"),
        ("/requests?sort=fastest", "sort"),
        ("/requests?since=yesterday", "since"),
        ("/requests/a?at=inf", "at"),
    ],
)
def test_a_bad_parameter_is_400_and_is_named(server, target, name):
    error = server.http.get(target).json()["error"]
    assert (error["code"], error["param"]) == (400, name)


@pytest.mark.parametrize("end", [0, 7e9])
def test_a_window_outside_the_history_is_empty(server, end):
    history = server.get(f"/history?end={end}")
    assert (history["points"], history["total"]["seconds"]) == ([], 0)
