"""The dashboard in a browser: against the real server, and against replies with chosen figures."""

import json
import math
import os
import re
import threading
from contextlib import closing

import httpx
import pytest
from browser import Browser
from dashboard_page import SHORT, SMALL_CACHE, Replay, listed_ids, visit
from harness import Server, wait_until, write_tiny_model
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from wire import ENDLESS, endless_request, start_request

# Four choices of 120 tokens need 32 blocks.
OVERFLOWING = {"prompt": [1] * 8, "n": 4, "max_tokens": 112, "ignore_eos": True}
OPTIMISTIC = ["--admission-policy", "optimistic"]
QUICK_POLLS = "{ const wait = setTimeout; window.setTimeout = (f, ms) => wait(f, ms / 5); }"


@pytest.fixture(scope="module")
def chromium():
    browser = Browser()
    browser.run_before_each_page(QUICK_POLLS)
    yield browser
    browser.driver.quit()


@pytest.fixture
def page(chromium):
    """A browser that fails the test on any console message but those for failed polls."""
    chromium.resize(1400, 1100)
    yield chromium
    chromium.driver.get("about:blank")
    chromium.park_pointer()
    assert [entry for entry in chromium.take_console() if entry["source"] != "network"] == []


@pytest.fixture(scope="module")
def server(tiny_server):
    with tiny_server(*SMALL_CACHE, *OPTIMISTIC) as server:
        yield server


@pytest.fixture(scope="module")
def unused(tiny_server):
    with tiny_server(*SMALL_CACHE) as server:
        yield server


@pytest.fixture
def replay(unused):
    with Replay(unused) as replay:
        threading.Thread(target=replay.serve_forever, args=[0.01]).start()
        yield replay
        replay.shutdown()


def milliseconds(text):
    number, unit = text.split()
    return float(number.replace(",", "")) * {"ms": 1, "s": 1000}[unit]


def choose(page, name, words):
    Select(page.find(f"select[name={name}]")).select_by_visible_text(words)


def spans_of(moments):
    """Each phase that began and took time, as (name, start, end)."""
    names = ["intake", "queue", "prefill", "decode"]
    starts = [0, moments["queued_ms"], moments["scheduled_ms"], moments["first_token_ms"]]
    starts = [start for start in starts if start is not None]
    spans = list(zip(names, starts, [*starts[1:], moments["finished_ms"]], strict=False))
    spans += [("preempted", stall["start_ms"], stall["end_ms"]) for stall in moments["preemptions"]]
    return [(name, start, end) for name, start, end in spans if end > start]


def assert_waterfall_draws(page, record):
    bars = page.map(
        "#choice-rows .bar",
        """[node, ...node.children].map((each) => {
             const { x, width } = each.getBoundingClientRect();
             return [each.className, x, width];
           })""",
    )
    for ((_, left, width), *drawn), moments in zip(bars, record["timelines"], strict=True):
        scale = width / record["metrics"]["e2e_time_ms"]
        assert drawn == [
            [name, near(left + start * scale), near(max(1, (end - start) * scale))]
            for name, start, end in spans_of(moments)
        ]


def near(pixels):
    return pytest.approx(pixels, abs=0.1)


def test_the_page_comes_with_a_policy_that_allows_only_its_own_code(server):
    headers = server.http.get("/dashboard").headers
    policy = dict(rule.split(" ", 1) for rule in headers["Content-Security-Policy"].split("; "))
    assert (policy["default-src"], policy["connect-src"]) == ("'none'", "'self'")
    assert all(re.fullmatch(r"'sha256-\S+'", policy[name]) for name in ["script-src", "style-src"])
    assert headers["X-Content-Type-Options"] == "nosniff"


def test_the_page_asks_no_other_origin_and_logs_nothing(page, server):
    request_id = server.complete(**SHORT)["id"]
    page.take_requested_urls()
    visit(page, server)
    urls = {url.partition("?")[0] for url in page.take_requested_urls() if url[:4] == "http"}
    paths = ["dashboard", "metrics.json", "history", "requests", f"requests/{request_id}"]
    assert urls == {f"{server.url}/{path}" for path in paths}
    assert page.take_console() == []


def test_totals_rows_and_bills_equal_the_clients_own_counts(page, tiny_server):
    with tiny_server() as server:
        server.http.post("/v1/completions", json={})
        replies = [server.complete(**SHORT, n=n) for n in [1, 2, 300]]
        visit(page, server)
        counts = {"Completed": "3", "Rejected": "1", "Prompt tokens": "9", "Output tokens": "1,212"}
        assert (counts | {"Work delivered": "100%"}).items() <= page.figures("#totals").items()
        assert listed_ids(page) == [reply["id"] for reply in replies[::-1]]
        assert page.texts("#request-rows td:nth-child(5)") == ["1,200", "8", "4"]
        *bill, device, _ = page.texts("#tenant-rows td")
    assert bill == ["default", "3", "1", "9", "1,212"]
    billed = sum(reply["metrics"]["device_time_ms"] for reply in replies)
    assert milliseconds(device) == pytest.approx(billed, rel=0.01)


def test_percentiles_are_within_a_hundredth_of_the_logged_samples(page, tiny_server, tmp_path):
    log = tmp_path / "stats.jsonl"
    with tiny_server("--max-num-seqs", 8, "--stat-logger", f"jsonl:{log}") as server:
        for i in range(1, 41):
            server.complete(prompt=[i] * 9 * i, n=1 + i % 13, max_tokens=i, ignore_eos=True)
        wait_until(lambda: log.read_text().count('"type":"request"') == 40)
        visit(page, server)
        lines = [json.loads(line) for line in log.read_text().splitlines()]
    steps = [line["samples"] for line in lines if line["type"] == "step"]
    samples = {
        "#ttft": [ms for step in steps for ms in step["arrival_to_first_token_ms"]],
        "#itl": [ms for step in steps for ms in step["itl_ms"]],
        "#e2e": [line["metrics"]["e2e_time_ms"] for line in lines if line["type"] == "request"],
    }
    for chart, times in samples.items():
        percents = {"p50": 50, "p90": 90, "p99": 99, "max": 100}
        true = {k: sorted(times)[math.ceil(len(times) * p / 100) - 1] for k, p in percents.items()}
        shown = {name: milliseconds(text) for name, text in page.figures(chart).items()}
        assert shown == pytest.approx(true, rel=0.01), chart
        assert page.texts(f"{chart} .note")[0].startswith(f"{len(times):,} samples")


def test_after_an_incident_two_clicks_lead_to_the_slowest_request_and_its_culprit(page, tmp_path):
    """One request holds the only slot while another waits, and then a thousand more go by."""
    flags = ["--max-num-seqs", 1, "--scheduling-policy", "fcfs", "--threads", 1]
    model = write_tiny_model(tmp_path, context=1 << 18)
    with Server(model, "--load-format", "dummy", *flags) as server:
        with endless_request(server, n=1, max_tokens=250_000, request_id="hog"):
            victim = start_request(server, **SHORT, request_id="victim")
            wait_until(lambda: server.metrics()("troupe_oldest_waiting_seconds") > 1)
        with victim:
            victim.read_reply()
        for _ in range(1001):
            server.complete(prompt=[1], max_tokens=1)
        visit(page, server)
        assert "cmpl-victim" not in listed_ids(page)
        page.click("#ttft .peak")
        page.wait_for_text("#chosen-id", "cmpl-victim")
        assert page.texts("#verdict strong") == ["waiting for a slot"]
        waited = server.get("/requests/cmpl-victim")["metrics"]["breakdown_ms"]["waiting_for_slot"]
        shown = milliseconds(page.figures("#breakdown")["wait for a slot"])
        assert shown == pytest.approx(waited, rel=0.005)
        address = page.driver.current_url.removeprefix(f"{server.url}/dashboard")
        page.click("#delayed-by a")
        page.wait_for_text("#chosen-id", "cmpl-hog")
        page.wait_for_text("#verdict", "Its client left after")
        page.driver.back()
        page.wait_for_text("#chosen-id", "cmpl-victim")
        visit(page, server, address=address)
        assert page.texts("#chosen-id") == ["cmpl-victim"]


def test_a_link_tells_apart_requests_with_one_id_and_says_when_there_is_none(page, server):
    for max_tokens in [2, 3]:
        server.complete(**SHORT | {"max_tokens": max_tokens}, request_id="twin")
    visit(page, server)
    page.click("#request-rows tr:nth-child(2)")
    page.wait_for_text("#chosen-figures div", "Output2")
    visit(page, server, address=page.map("#chosen-link", "node.hash")[0])
    assert page.figures("#chosen-figures")["Output"] == "2"
    visit(page, server, address="#request=nobody")
    page.wait_for_text("#no-choice", "does not have this request")


def test_a_request_in_flight_is_listed_and_followed_to_its_end(page, one_slot):
    with endless_request(one_slot, n=1, prompt=[[7]] * 1024, request_id="first"):
        visit(page, one_slot)
        page.click(".tabs label:last-child")
        wait_until(lambda: listed_ids(page) == ["cmpl-first"])
        page.click("#request-rows tr")
        page.wait_for_text("#verdict", "so far")
        assert page.texts("#choice-rows tr:last-child td:nth-child(6)") == ["needs a slot"]
        assert page.texts("#in-flight") == ["1"]
    page.wait_for_text("#verdict", "Its client left after")


def test_the_filters_pick_by_tenant_and_outcome_and_order_by_slowness(page, tiny_server):
    with tiny_server("--api-key", "one", "two") as server:
        replies = [server.complete(**SHORT | {"max_tokens": count}) for count in [300, 1, 30]]
        theirs = server.http.post(
            "/v1/completions", json=SHORT, headers={"Authorization": "Bearer two"}
        ).json()
        visit(page, server, "Locked")
        page.press("one", Keys.ENTER)
        wait_until(lambda: len(listed_ids(page)) == 4)
        assert sorted(page.texts("#tenant-rows .name")) == ["key-1", "key-2"]
        choose(page, "tenant", "key-2")
        wait_until(lambda: listed_ids(page) == [theirs["id"]])
        choose(page, "tenant", "key-1")
        choose(page, "sort", "Slowest")
        replies.sort(key=lambda reply: -reply["metrics"]["e2e_time_ms"])
        wait_until(lambda: listed_ids(page) == [reply["id"] for reply in replies])
        choose(page, "outcome", "Aborted")
        page.wait_for_text("#no-requests", "no such request")


def test_the_timeline_is_saved_with_the_key(page, tiny_server, tmp_path):
    downloads = {"behavior": "allow", "downloadPath": str(tmp_path)}
    page.driver.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)
    with tiny_server("--api-key", "sesame") as server:
        visit(page, server, "Locked")
        page.press("sesame", Keys.ENTER)
        request_id = server.complete(**SHORT)["id"]
        page.wait_for_text("#status", "Live")
        page.click("#timeline")
        file = tmp_path / "troupe-timeline.json"
        wait_until(lambda: file.exists() and file.stat().st_size)
    assert request_id in json.dumps(json.loads(file.read_text())["traceEvents"])


def test_the_waterfall_of_a_preempted_request_is_its_record_to_scale(page, server):
    reply = server.complete(**OVERFLOWING)
    server.complete(**SHORT)
    visit(page, server)
    page.find("#request-rows tr:nth-child(2)").click()
    page.wait_for_text("#chosen-id", reply["id"])
    assert reply["metrics"]["num_preemptions"] > 0
    assert_waterfall_draws(page, server.get(f"/requests/{reply['id']}"))
    figures = {"Prompt": "8", "Output": "448"}
    figures["Preemptions"] = str(reply["metrics"]["num_preemptions"])
    assert figures.items() <= page.figures("#chosen-figures").items()
    breakdown = reply["metrics"]["breakdown_ms"]
    whole, *pieces = page.map(
        "#breakdown :is(.causes-bar, span)", "node.getBoundingClientRect().width"
    )
    scaled = [whole * ms / sum(breakdown.values()) for ms in breakdown.values() if ms > 0]
    assert sorted(pieces) == [near(width) for width in sorted(scaled)]
    [straggler] = reply["metrics"]["stragglers"]
    assert page.texts("#stragglers")[0].startswith(f"Choice {straggler['index']} finished last")


def test_hundreds_of_aborted_choices_are_drawn_with_dashes_for_what_never_happened(page, server):
    start_request(server, **ENDLESS | {"n": 400, "max_tokens": 120}, request_id="left").close()
    server.wait_until_idle()
    visit(page, server)
    assert_waterfall_draws(page, server.get("/requests/cmpl-left"))
    assert page.texts("#choice-rows tr:last-child td") == ["399", "", "–", "–", "0", "abort", ""]
    page.find("#compact").click()
    assert page.find("#choice-rows").size["height"] == 400 * 3


def test_markup_in_an_id_or_a_model_name_stays_text(page, tiny_server):
    markup = '"><img src=x onerror="document.title=1"></script><b>&amp;'
    with tiny_server("--served-model-name", markup) as server:
        server.complete(**SHORT, request_id=markup)
        visit(page, server)
        assert page.texts("#model") == [markup]
        assert page.driver.title == f"{markup} · Troupe"
        assert listed_ids(page) == page.texts("#chosen-id") == [f"cmpl-{markup}"]
        assert page.map("#e2e dd a", "node.title") == [f"cmpl-{markup}"]
        assert page.run("return document.querySelector('img, b')") is None


def test_the_key_is_asked_for_kept_for_the_tab_and_never_put_in_a_url(page, tiny_server):
    with tiny_server("--api-key", "sesame") as server:
        visit(page, server, "Locked")
        page.press("guess", Keys.ENTER)
        page.wait_for_text("#key-note", "refused")
        page.press("sesame", Keys.ENTER)
        page.wait_for_text("#status", "Live")
        visit(page, server)
        assert page.run("return Object.values(sessionStorage)") == ["sesame"]
        assert page.run("return [localStorage.length, document.cookie]") == [0, ""]
        assert not any("sesame" in url for url in page.take_requested_urls())
        page.find("#forget-key").click()
        page.wait_for_text("#status", "Locked")
        assert page.run("return sessionStorage.length") == 0


def test_the_page_is_served_while_the_model_loads_and_says_so(page, tmp_path):
    # Reading a pipe that has no writer keeps the server loading.
    config = write_tiny_model(tmp_path) / "config.json"
    config.unlink()
    os.mkfifo(config)
    with closing(Server(tmp_path, "--load-format", "dummy")) as server:
        visit(page, server, "Loading")
        page.wait_for_text(".notice", "The model is loading.")


def test_an_outage_and_a_restart_are_reported_and_old_requests_go(page, tiny_server):
    with tiny_server() as first:
        first.complete(**SHORT)
        visit(page, first)
    page.wait_for_text(".notice", "The server does not answer.")
    with tiny_server("--port", httpx.URL(first.url).port) as second:
        page.wait_for_text(".notice", "The server restarted.")
        assert (page.figures("#totals")["Output tokens"], listed_ids(page)) == ("0", [])
        request_id = second.complete(**SHORT)["id"]
        wait_until(lambda: listed_ids(page) == [request_id])


def test_the_list_stands_still_under_the_pointer(page, server):
    server.complete(**SHORT)
    visit(page, server)
    page.hover("#request-rows tr")
    rows = "#request-rows tr", "[node.textContent, node.getBoundingClientRect().y]"
    before = page.map(*rows)
    request_id = server.complete(**SHORT)["id"]
    server.http.post("/v1/completions", json=SHORT | {"max_tokens": 1000})
    server.complete(**OVERFLOWING)
    page.wait_for_text("#show-newer", "Update")
    assert page.map(*rows) == before
    page.park_pointer()
    wait_until(lambda: listed_ids(page)[1:2] == [request_id])


def test_the_keyboard_chooses_a_request_in_the_list_and_on_a_chart(page, server):
    older, _ = (server.complete(**SHORT)["id"] for _ in range(2))
    visit(page, server)
    page.run("document.querySelector('select[name=tenant]').focus()")
    page.press(Keys.TAB, Keys.DOWN)
    page.wait_for_text("#chosen-id", older)
    page.run("document.querySelector('#e2e .plot').focus()")
    page.press(Keys.ENTER)
    page.wait_for_text("#chosen-id", server.get("/requests?sort=slowest")["data"][0]["id"])


def test_a_narrow_window_needs_no_sideways_scrolling(page, server):
    server.complete(**SHORT, request_id="long" * 60)
    page.resize(360, 700)
    visit(page, server)
    assert page.map("html, .scroll", "node.scrollWidth - node.clientWidth") == [0, 0, 0, 0]


def test_real_thrashing_is_named_with_the_flags_that_help(page, tiny_server):
    # Without the prefix cache a resumed choice recomputes all that it had.
    with tiny_server(*SMALL_CACHE, *OPTIMISTIC, "--no-enable-prefix-caching") as server:
        visit(page, server)
        server.complete(**OVERFLOWING)
        words = page.wait_for_text(".notice", "The engine is thrashing.")
    assert "--num-gpu-blocks-override (now 12 blocks, 192 tokens)" in words
    assert "--admission-policy forecast" in words


def test_thrashing_under_the_default_flags_gets_other_advice(page, replay):
    replay.present["engine"]["num_gpu_blocks_override"] = None
    replay.points = [replay.period(tokens={"recomputed": 50, "computed": 50}, preemptions=1)]
    visit(page, replay)
    [words] = page.texts(".notice")
    assert "--kv-cache-memory-bytes (now 12 blocks, 192 tokens) or lower --max-num-seqs" in words


@pytest.mark.parametrize(
    ("recomputed", "preemptions", "title"),
    [(101, 1, "The engine is thrashing."), (100, 1, "Idle."), (500, 0, "Idle.")],
)
def test_thrashing_is_over_a_tenth_recomputed_with_preemptions(
    page, replay, recomputed, preemptions, title
):
    tokens = {"recomputed": recomputed, "computed": 1000}
    replay.points = [replay.period(tokens=tokens, preemptions=preemptions)]
    visit(page, replay)
    assert page.texts(".notice strong") == [title]


@pytest.mark.parametrize(
    ("abandoned", "aborts", "words"),
    [
        (960, 40, "96% of it went to replies that nobody received: 40 clients left first"),
        (250, 40, "Clients are giving up. In the last 30 s, 40 of 42 requests were aborted"),
        (960, 2, "Idle."),
    ],
)
def test_waste_is_named_in_words(page, replay, abandoned, aborts, words):
    replay.total = replay.period(
        work_tokens={"abandoned": abandoned, "delivered": 1000 - abandoned},
        tokens={"computed": 1200},
        requests={"abort": aborts, "stop": 2},
    )
    replay.points = [replay.total]
    visit(page, replay)
    [notice] = page.texts(".notice")
    assert words in notice
    note = f"{abandoned // 10}% wasted, most on replies that nobody received"
    assert page.texts("#goodput .note") == [note]
    rates = {"tokens computed": 1200, "delivered": 1000 - abandoned, "abandoned": abandoned}
    assert page.figures("#goodput") == {name: f"{n / 30:.1f}/s" for name, n in rates.items()}


def test_the_worst_trouble_that_is_over_is_summed_up_with_a_link(page, replay):
    slowest = {"count": 1, "max_ms": 20_000, "slowest": {"id": "cmpl-late", "time": 1}}
    wasteful = {"work_tokens": {"abandoned": 90, "delivered": 10}, "requests": {"abort": 30}}
    replay.points = [
        replay.period(**wasteful, gauges={"oldest_waiting_seconds": 45}),
        replay.period(**wasteful, latency={"e2e": slowest}),
        *[replay.period()] * 2,
        replay.period(requests={"error": 1}),
        *[replay.period()] * 2,
    ]
    visit(page, replay)
    now, earlier = page.texts(".notice")
    assert now.startswith("Idle.")
    assert earlier.endswith(
        ", 90% of the work went to replies that nobody received, 60 clients left and the oldest "
        "wait reached 45 s. Its slowest request took 20 s."
    )
    page.click(".notice a")
    page.wait_for_text("#chosen-id", "cmpl-late")


@pytest.mark.parametrize(
    ("reason", "running", "advice"),
    [
        ("kv", 2, "--num-gpu-blocks-override (now 12 blocks"),
        ("slots", 4, "--max-num-seqs (now 4)"),
        ("slots", 2, "--max-num-batched-tokens"),
        ("intake", 0, "queueing to be tokenized"),
    ],
)
def test_a_standing_queue_is_named_with_its_flag(page, replay, reason, running, advice):
    replay.set_gauge("troupe_choices_waiting", 7, reason=reason)
    replay.set_gauge("vllm:num_requests_running", running)
    replay.set_gauge("troupe_oldest_waiting_seconds", 1.9)
    visit(page, replay)
    assert page.texts(".notice strong") == ["Idle."]
    replay.set_gauge("troupe_oldest_waiting_seconds", 207)
    assert advice in page.wait_for_text(".notice", "7 choices wait, and the oldest wait is 207 s")
    assert page.figures("#wait") == {"waited": "207 s"}


@pytest.mark.parametrize(
    ("running", "advice"), [((3, 3), "--max-num-batched-tokens"), ((1, 4), "--max-num-seqs")]
)
def test_slots_are_counted_for_each_replica(page, replay, tiny_server, running, advice):
    with tiny_server(*SMALL_CACHE, "--data-parallel-size", 2) as replicas:
        replay.present = replicas.get("/metrics.json")
    replay.set_gauge("troupe_choices_waiting", 7, reason="slots", engine="1")
    replay.set_gauge("troupe_oldest_waiting_seconds", 5, engine="1")
    for engine, count in enumerate(running):
        replay.set_gauge("vllm:num_requests_running", count, engine=str(engine))
    visit(page, replay)
    assert advice in page.texts(".notice")[0]
    assert "2 replicas, each with 4 slots and 12 KV blocks" in page.texts("#settings")[0]


def test_no_room_for_the_list_of_requests_is_no_outage_and_the_list_comes_later(
    page, replay, server
):
    record = server.get(f"/requests/{server.complete(**SHORT)['id']}")
    replay.requests = (503, {"error": {"type": "ServiceUnavailableError", "code": 503}})
    visit(page, replay)
    assert (page.texts(".notice strong"), listed_ids(page)) == (["Idle."], [])
    replay.requests = (200, {"data": [record], "in_flight": []})
    wait_until(lambda: listed_ids(page) == [record["id"]])


def test_within_slo_counts_a_client_that_left_as_a_miss(page, tiny_server):
    with tiny_server("--slo-ttft-ms", 600_000) as server:
        for _ in range(3):
            server.complete(**SHORT)
        endless_request(server).close()
        server.wait_until_idle()
        visit(page, server)
        assert page.figures("#totals")["Within SLO"] == "75%"


def test_failures_and_refusals_are_named(page, replay):
    rejected = {"queue_full": 3, "overloaded": 4, "too_long": 5}
    replay.points = [replay.period(requests={"error": 2}, rejected_by_reason=rejected)]
    visit(page, replay)
    failing, full, early, long = page.texts(".notice")
    assert "2 requests ended in an error in the last 30 s" in failing
    assert "3 requests got 503" in full
    assert "4 requests got 503 at once" in early
    assert "5 requests got 400" in long


def test_the_pointer_and_the_keys_read_out_earlier_periods(page, replay):
    replay.set_gauge("vllm:num_requests_running", 9)
    replay.total = replay.period(time_seconds={"own": 1, "waiting_for_kv": 3})
    replay.points = [
        replay.period(gauges={"running": 1}, time_seconds={"own": 1, "waiting_for_kv": 3}),
        replay.period(gauges={"running": 2, "waiting": 5, "kv_usage": 0.75}),
        replay.period(gauges={"running": 3}),
    ]
    visit(page, replay)
    assert page.figures("#occupancy") == {"running": "9", "waiting": "0", "preempted": "0"}
    page.hover("#kv .plot")
    assert page.figures("#occupancy") == {"running": "2", "waiting": "5", "preempted": "0"}
    assert page.figures("#kv")["used"] == "75%"
    page.run("document.querySelector('#kv .plot').focus()")
    page.press(Keys.LEFT)
    assert page.figures("#occupancy")["running"] == "1"
    assert {"own work": "25%", "wait for KV": "75%"}.items() <= page.figures("#causes").items()
    assert page.figures("#ttft") == dict.fromkeys(["p50", "p90", "p99", "max"], "–")
