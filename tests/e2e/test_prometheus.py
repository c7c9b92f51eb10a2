"""The shipped scrape config, alerts and Grafana dashboard, against a real Prometheus."""

import json
import math
import re
import subprocess
from functools import partial
from random import Random

import pytest
from harness import TROUPE, wait_until
from prometheus_server import (
    MONITORING,
    WINDOW,
    prometheus_scraping,
    shipped,
    shipped_alerts,
    with_short_windows,
)
from workload import SMALL_CACHE, Workload, repeating

DASHBOARD = json.loads((MONITORING / "grafana_dashboard.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if panel["type"] != "row"}
ALERTS = shipped_alerts()
RECOMPUTED = 'troupe_computed_tokens_total{kind="recompute"}'


def promtool(*arguments, text=None):
    return subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)


@pytest.fixture(scope="module")
def server(tiny_server):
    flags = ("--served-model-name", "tiny", "--slo-ttft-ms", 1000, "--slo-tpot-ms", 100)
    with tiny_server(*SMALL_CACHE, *flags) as server:
        yield server


@pytest.fixture(scope="module")
def prometheus(server, tmp_path_factory):
    with prometheus_scraping(server, tmp_path_factory.mktemp("prometheus")) as prometheus:
        yield prometheus


@pytest.fixture(scope="module")
def after_load(server, prometheus):
    """The time of a scrape that follows mixed load, which Prometheus also saw in progress."""
    workload = Workload(Random(1))
    with repeating(lambda: workload.run(server, repeats=2)) as rounds:
        wait_until(lambda: rounds, timeout=120)
        prometheus.wait_for("vllm:num_requests_running > 0")
    tokens = "vllm:generation_tokens_total"
    total = server.wait_until_idle()(tokens)
    return prometheus.wait_for(f"timestamp({tokens}) and {tokens} == {total}")


@pytest.fixture(scope="module")
def variables(prometheus, after_load):
    """What Grafana puts in place of each variable when "All" is chosen."""
    chosen = {"__rate_interval": "1h"}
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(
                r"label_values\((.+), (\w+)\)", variable["query"]
            ).groups()
            values = prometheus.get(f"label/{label}/values", **{"match[]": fill(selector, chosen)})
            chosen[variable["name"]] = "|".join(values)
    return chosen


def fill(expression, variables):
    return re.sub(r"\$(\w+)", lambda match: variables[match[1]], expression)


def test_promtool_accepts_the_config_and_finds_every_alert():
    result = promtool("check", "config", MONITORING / "prometheus.yml")
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"{len(ALERTS)} rules found" in result.stdout


def test_the_alerts_pass_their_unit_tests():
    result = promtool("test", "rules", MONITORING / "alerts_test.yml")
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_unit_tests_show_each_alert_both_firing_and_quiet():
    firing, quiet = set(), set()
    for test in shipped("alerts_test.yml")["tests"]:
        firing.update(re.findall(r'alertname="(\w+)"', str(test["promql_expr_test"])))
        quiet.update(
            case["alertname"] for case in test["alert_rule_test"] if not case["exp_alerts"]
        )
    assert firing == quiet == set(ALERTS)


def test_the_advice_names_flags_that_the_server_has():
    usage = subprocess.check_output([TROUPE, "serve", "--help"], text=True)
    flag = re.compile(r"--\w[\w-]*")
    for name, alert in ALERTS.items():
        advised = set(flag.findall(alert["annotations"]["action"]))
        assert advised, name
        assert advised <= set(flag.findall(usage)), name
    assert set(flag.findall(json.dumps(DASHBOARD))) <= set(flag.findall(usage))


@pytest.mark.usefixtures("after_load")
def test_promtool_objects_only_to_names_inherited_from_vllm(server):
    result = promtool("check", "metrics", text=server.http.get("/metrics").text)
    assert result.returncode == 3, result.stderr  # Lint; 1 would be a parse error.
    objections = {tuple(line.split(" ", 1)) for line in result.stderr.splitlines()}
    colon = "metric names should not contain ':'"
    assert all(name.startswith("vllm:") for name, _ in objections), objections
    assert {(name, problem) for name, problem in objections if problem != colon} == {
        ("vllm:iteration_tokens_total", 'non-counter metrics should not have "_total" suffix'),
        *(
            (
                f"vllm:avg_{kind}_throughput_toks_per_s",
                "metric names should not contain abbreviated units",
            )
            for kind in ("prompt", "generation")
        ),
    }


def test_prometheus_stores_exemplars_that_lead_to_the_request_and_its_trace(server, prometheus):
    trace, name = "0123456789abcdef" * 2, 'a "b"\\\n\0} # 鳥'
    body = {"prompt": [1, 2], "max_tokens": 3, "ignore_eos": True, "request_id": name}
    server.wait_until_idle()
    headers = {"traceparent": f"00-{trace}-fedcba9876543210-01"}
    metrics = server.http.post("/v1/completions", json=body, headers=headers).json()["metrics"]

    def stored(histogram):
        found = prometheus.get("query_exemplars", query=f"{histogram}_bucket")
        exemplars = [exemplar for series in found for exemplar in series["exemplars"]]
        return [each for each in exemplars if each["labels"].get("trace_id") == trace]

    for histogram, field in [
        ("vllm:time_to_first_token_seconds", "arrival_to_first_token_ms"),
        ("vllm:e2e_request_latency_seconds", "e2e_time_ms"),
        ("troupe_request_e2e_seconds", "e2e_time_ms"),
    ]:
        (exemplar,) = wait_until(partial(stored, histogram), timeout=120, interval=0.1)
        assert float(exemplar["value"]) == pytest.approx(metrics[field] / 1e3)
        assert server.get(f"/requests/{exemplar['labels']['request_id']}")["id"] == f"cmpl-{name}"


def test_the_dashboard_variables_offer_the_served_model_and_its_instance(server, variables):
    assert variables["model"] == "tiny"
    assert f"http://{variables['instance']}" == server.url


@pytest.mark.parametrize("title", PANELS)
def test_every_query_of_a_panel_returns_finite_values(prometheus, after_load, variables, title):
    assert PANELS[title]["targets"]
    for target in PANELS[title]["targets"]:
        values = prometheus.values(fill(target["expr"], variables), time=after_load)
        assert values, target["expr"]
        assert all(map(math.isfinite, values)), target["expr"]


@pytest.mark.parametrize("name", ALERTS)
def test_an_alert_reads_series_that_the_server_exports(prometheus, after_load, name):
    """The unit tests make their series up, so a renamed metric or label would pass them."""
    selectors = re.findall(
        r"\b(?:up\b|(?:troupe_|vllm:|process_)\w+)(?:{.*?})?", ALERTS[name]["expr"]
    )
    assert selectors
    for selector in selectors:
        assert prometheus.values(selector, time=after_load), selector


def test_a_burst_into_a_small_cache_shows_as_thrashing_and_then_comes_to_rest(server, prometheus):
    thrashing = with_short_windows(ALERTS["TroupeThrashing"]["expr"])
    random = Random(2)

    def burst():
        prompts = [[random.randrange(20, 500) for _ in range(8)] for _ in range(32)]
        server.complete(prompt=prompts, max_tokens=128, ignore_eos=True)

    def firing():
        return [
            alert
            for alert in prometheus.get("alerts")["alerts"]
            if (alert["labels"]["alertname"], alert["state"]) == ("TroupeThrashing", "firing")
        ]

    def wait_for_rest():
        total = server.wait_until_idle()("troupe_computed_tokens_total", kind="recompute")
        prometheus.wait_for(f"{RECOMPUTED} == {total} and rate({RECOMPUTED}[{WINDOW}]) == 0")
        assert prometheus.values(thrashing) == []
        wait_until(lambda: not firing(), timeout=120)
        for choices in ("preempted", "waiting", "running"):
            prometheus.wait_for(f"vllm:num_requests_{choices} == 0")
        prometheus.wait_for("vllm:kv_cache_usage_perc == 0")
        return total

    before = wait_for_rest()
    with repeating(burst):
        prometheus.wait_for("vllm:num_requests_preempted > 0")
        during = prometheus.wait_for(f"{RECOMPUTED} > {before}")
        prometheus.wait_for(f"{RECOMPUTED} > {during}")
        assert 0.1 < prometheus.wait_for(thrashing) <= 1
        (alert,) = wait_until(firing, timeout=120, interval=0.1)
    assert re.match(r"127\.0\.0\.1:\d+ spends [\d.]+% of", alert["annotations"]["summary"])
    assert wait_for_rest() > during
