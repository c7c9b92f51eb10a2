"""The dashboard in a browser: against the real server, and against replies with chosen figures."""

import copy
import http.server
import json
import os
import re
import threading
from contextlib import closing

import httpx
import pytest
from browser import Browser
from harness import Server, wait_until, write_tiny_model
from selenium.webdriver.common.keys import Keys
from wire import ENDLESS, start_request

SHORT = {"prompt": [1, 2, 3], "max_tokens": 4, "ignore_eos": True}
# Four choices of 120 tokens need 32 blocks.
OVERFLOWING = {"prompt": [1] * 8, "n": 4, "max_tokens": 112, "ignore_eos": True}
SMALL_CACHE = ["--num-gpu-blocks-override", 12, "--max-model-len", 128, "--max-num-seqs", 4]
OPTIMISTIC = ["--admission-policy", "optimistic"]
QUICK_POLLS = "{ const wait = setTimeout; window.setTimeout = (f, ms) => wait(f, ms / 5); }"
TTFT = "vllm:time_to_first_token_seconds"
GAPS = "vllm:inter_token_latency_seconds"
COMPUTED = "troupe_computed_tokens_total"
OUTPUT = "vllm:generation_tokens_total"


class Replay(http.server.ThreadingHTTPServer):
    """Serves the real page under a path prefix, and a test's `polls` in turn; the last repeats."""

    def __init__(self, source):
        super().__init__(("127.0.0.1", 0), ReplayHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/behind/proxy"
        self.page = source.http.get("/dashboard")
        self.snapshot = source.get("/metrics.json")
        self.polls = []
        self.requests = (200, {"data": []})

    def add_poll(self, seconds, *changes):
        """Adds the previous poll, or an unused engine's, `seconds` later and with `changes`."""
        self.snapshot = copy.deepcopy(self.snapshot)
        self.snapshot["time"] += seconds
        for change in changes:
            change(self.snapshot["metrics"])
        self.polls.append(self.snapshot)


class ReplayHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        replay = self.server
        path = self.path.partition("?")[0]
        status, records = replay.requests
        self.send_response(status if path == "/behind/proxy/requests" else 200)
        if path == "/behind/proxy/dashboard":
            for name in ["Content-Type", "Content-Security-Policy"]:
                self.send_header(name, replay.page.headers[name])
            body = replay.page.text
        elif path == "/behind/proxy/requests":
            body = json.dumps(records)
        else:
            assert path == "/behind/proxy/metrics.json"
            body = json.dumps(replay.polls.pop(0) if replay.polls[1:] else replay.polls[0])
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


def add(name, amount, **labels):
    def change(metrics):
        [series] = [s for s in metrics[name]["series"] if labels.items() <= s["labels"].items()]
        series["value"] += amount

    return change


def observe(name, seconds, count):
    def change(metrics):
        [series] = metrics[name]["series"]
        series["count"] += count
        for bucket in series["buckets"]:
            bucket["count"] += count * (seconds <= bucket["le"])

    return change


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


def visit(page, server, status="Live"):
    page.driver.get(f"{server.url}/dashboard")
    page.wait_for_text("#status", status)


def play(page, replay):
    """Returns once the last poll is on the page, which is when the one after it is asked for."""
    replay.polls += [replay.polls[-1]] * 2
    visit(page, replay)
    wait_until(lambda: len(replay.polls) == 1)


def listed_ids(page):
    return page.texts("#request-rows button")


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
    server.complete(**SHORT)
    page.take_requested_urls()
    visit(page, server)
    urls = {url.partition("?")[0] for url in page.take_requested_urls() if url[:5] != "data:"}
    assert urls == {f"{server.url}/{path}" for path in ["dashboard", "metrics.json", "requests"]}
    assert page.take_console() == []


def test_totals_and_rows_equal_the_clients_own_counts(page, tiny_server):
    with tiny_server() as server:
        visit(page, server)
        server.http.post("/v1/completions", json={})
        ids = [server.complete(**SHORT, n=n)["id"] for n in [1, 2, 300]]
        page.wait_for_text("#totals div", "Requests finished3")
        counts = {"Rejected": "1", "Prompt tokens": "9", "Output tokens": "1,212", "Failed": "0"}
        assert counts.items() <= page.figures("#totals").items()
        assert listed_ids(page) == ids[::-1]
        assert page.texts("#request-rows td:nth-child(4)") == ["300", "2", "1"]
        assert page.texts("#request-rows td:nth-child(5)") == ["1,200", "8", "4"]


def test_the_waterfall_of_a_preempted_request_is_its_record_to_scale(page, server):
    reply = server.complete(**OVERFLOWING)
    server.complete(**SHORT)
    visit(page, server)
    page.find("#request-rows tr:nth-child(2)").click()
    assert reply["metrics"]["num_preemptions"] > 0
    assert_waterfall_draws(page, server.get(f"/requests/{reply['id']}"))
    figures = {"Prompt": "8", "Output": "448"}
    figures["Preemptions"] = str(reply["metrics"]["num_preemptions"])
    assert figures.items() <= page.figures("#chosen-figures").items()


def test_hundreds_of_aborted_choices_are_drawn_with_dashes_for_what_never_happened(page, server):
    start_request(server, **ENDLESS | {"n": 400, "max_tokens": 120}, request_id="left").close()
    server.wait_until_idle()
    visit(page, server)
    assert_waterfall_draws(page, server.get("/requests/cmpl-left"))
    assert page.texts("#choice-rows tr:last-child td") == ["399", "", *"––––", "0", "abort"]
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
    page.wait_for_text("#show-newer", "Show 2 newer")
    assert page.map(*rows) == before
    page.park_pointer()
    wait_until(lambda: listed_ids(page)[1:2] == [request_id])


def test_the_keyboard_chooses_a_request(page, server):
    older, _ = (server.complete(**SHORT)["id"] for _ in range(2))
    visit(page, server)
    page.run("document.querySelector('#waste .plot').focus()")
    page.press(Keys.TAB, Keys.DOWN)
    assert page.texts("#chosen-id") == [older]


def test_a_narrow_window_needs_no_sideways_scrolling(page, server):
    server.complete(**SHORT, request_id="long" * 60)
    page.resize(360, 700)
    visit(page, server)
    assert page.map("html, .scroll", "node.scrollWidth - node.clientWidth") == [0, 0, 0]


def test_real_thrashing_is_named_with_the_flags_that_help(page, tiny_server):
    # Without the prefix cache a resumed choice recomputes all that it had.
    with tiny_server(*SMALL_CACHE, *OPTIMISTIC, "--no-enable-prefix-caching") as server:
        visit(page, server)
        server.complete(**OVERFLOWING)
        words = page.wait_for_text(".notice", "The engine is thrashing.")
    assert "--num-gpu-blocks-override (now 12 blocks, 192 tokens)" in words
    assert "--admission-policy forecast" in words


def test_thrashing_under_the_default_flags_gets_other_advice(page, replay):
    replay.snapshot["engine"]["num_gpu_blocks_override"] = None
    replay.add_poll(0)
    replay.add_poll(20, add(COMPUTED, 50, kind="recompute"), add("vllm:num_preemptions_total", 1))
    play(page, replay)
    [words] = page.texts(".notice")
    assert "--kv-cache-memory-bytes (now 12 blocks, 192 tokens) or lower --max-num-seqs" in words


@pytest.mark.parametrize(
    ("recomputed", "preemptions", "title"),
    [(101, 1, "The engine is thrashing."), (100, 1, "Idle."), (500, 0, "Idle.")],
)
def test_thrashing_is_over_a_tenth_recomputed_with_preemptions(
    page, replay, recomputed, preemptions, title
):
    replay.add_poll(0)
    replay.add_poll(
        20,
        add(COMPUTED, recomputed, kind="recompute"),
        add(COMPUTED, 1000 - recomputed, kind="decode"),
        add("vllm:num_preemptions_total", preemptions),
    )
    play(page, replay)
    assert page.texts(".notice strong") == [title]
    assert list(page.figures("#waste").values()) == [f"{recomputed / 10:g}%"]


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
    queue = add("troupe_choices_waiting", 7, reason=reason)
    replay.add_poll(0, queue, add("vllm:num_requests_running", running))
    replay.add_poll(1)
    replay.add_poll(1)
    play(page, replay)
    [words] = page.texts(".notice")
    assert "Up to 7 choices waited" in words
    assert advice in words


@pytest.mark.parametrize(
    ("running", "advice"), [((3, 3), "--max-num-batched-tokens"), ((1, 4), "--max-num-seqs")]
)
def test_slots_are_counted_for_each_replica(page, replay, tiny_server, running, advice):
    with tiny_server(*SMALL_CACHE, "--data-parallel-size", 2) as replicas:
        replay.snapshot = replicas.get("/metrics.json")
    replay.add_poll(
        0,
        add("troupe_choices_waiting", 7, reason="slots", engine="1"),
        *(add("vllm:num_requests_running", n, engine=str(i)) for i, n in enumerate(running)),
    )
    replay.add_poll(1)
    replay.add_poll(1)
    play(page, replay)
    assert advice in page.texts(".notice")[0]
    assert "2 replicas, each with 4 slots and 12 KV blocks" in page.texts("#settings")[0]


def test_no_room_for_the_list_of_requests_is_no_outage_and_the_list_comes_later(
    page, replay, server
):
    record = server.get(f"/requests/{server.complete(**SHORT)['id']}")
    replay.requests = (503, {"error": {"type": "ServiceUnavailableError", "code": 503}})
    replay.add_poll(0, add("troupe_requests_total", 1, outcome="length"))
    play(page, replay)
    assert page.texts(".notice strong") == ["Idle."]
    assert (page.figures("#totals")["Requests finished"], listed_ids(page)) == ("1", [])
    replay.requests = (200, {"data": [record]})
    wait_until(lambda: listed_ids(page) == [record["id"]])


def test_within_slo_leaves_out_aborts_and_counts_errors_as_misses(page, replay):
    replay.snapshot["engine"]["slo_ttft_ms"] = 500
    outcomes = {"stop": 79, "error": 1, "abort": 20}
    replay.add_poll(
        0,
        add("troupe_requests_within_slo_total", 76),
        *(add("troupe_requests_total", count, outcome=name) for name, count in outcomes.items()),
    )
    play(page, replay)
    assert page.figures("#totals")["Within SLO"] == "95%"  # 76 of 80


def test_failures_and_refusals_are_named_until_they_leave_the_window(page, replay):
    replay.add_poll(0)
    replay.add_poll(
        5,
        add("troupe_requests_total", 2, outcome="error"),
        add("troupe_requests_rejected_total", 3, reason="queue_full"),
    )
    play(page, replay)
    failing, full = page.texts(".notice")
    assert "2 requests ended in an error in the last 5 s" in failing
    assert "3 requests got 503" in full
    replay.add_poll(30)
    page.wait_for_text(".notice", "Idle.")


def test_rates_and_percentiles_cover_only_their_window(page, replay):
    replay.add_poll(0)
    replay.add_poll(10, observe(TTFT, 30, 1000), observe(GAPS, 1, 1000))
    replay.add_poll(20, add(OUTPUT, 9000), observe(TTFT, 0.015, 80))
    replay.add_poll(10, add(OUTPUT, 425), observe(TTFT, 0.6, 20))
    play(page, replay)
    assert page.figures("#throughput")["output"] == "42.5"
    # Of 100 samples: 10 + 10 × 50/80, 500 + 250 × 10/20 and 500 + 250 × 19/20, to two digits.
    assert page.figures("#ttft") == {"p50": "≈16 ms", "p90": "≈630 ms", "p99": "≈740 ms"}
    assert page.texts("#ttft .note") == ["bucket estimate, 100 samples over 30 s"]
    assert page.figures("#gaps") == {"p50": "–", "p90": "–", "p99": "–"}


def test_falling_counters_give_no_negative_rate(page, replay):
    replay.add_poll(0, add(OUTPUT, 500))
    replay.add_poll(1, add(OUTPUT, -490))
    replay.add_poll(2, add(OUTPUT, 30))
    play(page, replay)
    assert page.figures("#throughput")["output"] == "15.0"
    assert page.texts(".notice strong") == ["The server restarted."]


def test_the_pointer_and_the_keys_read_out_earlier_polls(page, replay):
    replay.add_poll(0, add("vllm:num_requests_running", 1))
    replay.add_poll(30, add("vllm:num_requests_running", 1), add("vllm:num_requests_waiting", 5))
    replay.add_poll(
        30,
        add("vllm:num_requests_preempted", 3),
        add("troupe_kv_blocks", 9, state="used"),
        add("troupe_kv_blocks", -9, state="free"),
    )
    play(page, replay)
    assert page.figures("#occupancy") == {"running": "2", "waiting": "5", "preempted": "3"}
    assert page.figures("#kv")["used"] == "75%"
    page.hover("#kv .plot")
    assert page.figures("#occupancy") == {"running": "2", "waiting": "5", "preempted": "0"}
    page.run("document.querySelector('#kv .plot').focus()")
    page.press(Keys.LEFT)
    assert page.figures("#occupancy") == {"running": "1", "waiting": "0", "preempted": "0"}
