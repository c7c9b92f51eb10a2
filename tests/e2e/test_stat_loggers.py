"""The console, JSON Lines, exec and OTLP loggers, and what happens when one fails."""

import gzip
import json
import os
import re
import resource
import signal
import ssl
import subprocess
import threading
import time
from contextlib import closing
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from google.rpc import status_pb2
from harness import ROOT, TROUPE, Server, failure_of, wait_until, write_checkpoint
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from opentelemetry.sdk.trace.sampling import TraceIdRatioBased
from usage import memory_bytes
from wire import ENDLESS, start_request

VERSION_1_SAMPLE = ROOT / "tests" / "metrics" / "loggers" / "version_1.jsonl"
LATER_SAMPLE = VERSION_1_SAMPLE.with_name("version_1_accounts.jsonl")
SMALL = {"prompt": [1, 2, 3], "max_tokens": 4, "ignore_eos": True}
# Two choices of three blocks each, in a cache of four.
TIGHT_CACHE = ("--num-gpu-blocks-override", 4, "--admission-policy", "optimistic")
PREEMPTED = {"prompt": [1] * 8, "n": 2, "max_tokens": 40, "ignore_eos": True}
TRACE, CALLER = "0123456789abcdef" * 2, "fedcba9876543210"


def read_lines(path):
    """The lines that are complete so far."""
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def request_ids(path):
    return [line["id"] for line in read_lines(path) if line["type"] == "request"]


def dropped(server, logger):
    return server.metrics()("troupe_stat_logger_dropped_total", logger=logger)


def reject_one(server):
    assert server.http.post("/v1/completions", json=SMALL | {"n": 0}).status_code == 400


def count_produced(server, witness):
    """Makes a last record, and counts all up to it in the file of a healthy logger."""
    server.wait_until_idle()
    reject_one(server)
    wait_until(lambda: '"type":"rejection"' in witness.read_text())
    assert dropped(server, "jsonl") == 0
    return len(read_lines(witness))


def stop(server):
    server.process.terminate()
    assert server.process.wait(timeout=60) == 0


def fields_of(value, path=()):
    """Every leaf's path and type."""
    if isinstance(value, dict):
        return {field for key, item in value.items() for field in fields_of(item, (*path, key))}
    if isinstance(value, list):
        return {field for item in value for field in fields_of(item, (*path, "[]"))}
    return {(path, type(value))}


def fields_by_type(path):
    return {field for line in read_lines(path) for field in fields_of(line, (line["type"],))}


@pytest.fixture
def stats(tmp_path):
    return tmp_path / "stats.jsonl"


class Collector(ThreadingHTTPServer):
    """Keeps what it is sent, and answers once `may_answer` is set: with each of `replies` in turn,
    and then with `status`. A reply is a status, headers and a body; no status hangs up."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.headers["Content-Encoding"] == "gzip":
                body = gzip.decompress(body)
            replies = self.server.replies
            status, headers, answer = replies.pop(0) if replies else (self.server.status, {}, b"")
            self.server.times.append(time.time())
            message = ExportTraceServiceRequest.FromString(body)
            self.server.posts.append((self.path, self.headers, message))
            self.server.may_answer.wait()
            if status is None:
                return
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer)

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.posts, self.times, self.replies = [], [], []
        self.status = 200
        self.may_answer = threading.Event()
        self.may_answer.set()

    def spans(self, name):
        return [
            span
            for _, _, message in self.posts
            for span in message.resource_spans[0].scope_spans[0].spans
            if span.name == name
        ]


@pytest.fixture
def collector(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Collector() as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.may_answer.set()
        server.shutdown()


def attributes_of(owner):
    def plain(value):
        content = getattr(value, value.WhichOneof("value"))
        return [plain(item) for item in content.values] if hasattr(content, "values") else content

    return {attribute.key: plain(attribute.value) for attribute in owner.attributes}


def test_each_logger_has_a_drop_count_from_the_start_named_by_its_kind(tiny_server, collector):
    specs = ["jsonl:/dev/null", "exec:cat >/dev/null", "jsonl:/dev/null"]
    flags = [word for spec in specs for word in ("--stat-logger", spec)]
    with tiny_server(*flags, "--otlp-traces-endpoint", collector.url) as server:
        counts = {
            sample.labels["logger"]: sample.value
            for sample in server.metrics().samples
            if sample.name == "troupe_stat_logger_dropped_total"
        }
    assert counts == {"console": 0, "otlp": 0, "jsonl": 0, "exec": 0, "jsonl-2": 0}


@pytest.mark.parametrize(
    ("flag", "value", "message"),
    [
        ("--stat-logger", "csv:stats", 'must be jsonl:PATH or exec:COMMAND, got "csv:stats"'),
        ("--stat-logger", "exec:", "must be jsonl:PATH or exec:COMMAND"),
        ("--stat-logger", "jsonl:/dev/null/stats", '"/dev/null/stats": Not a directory'),
        ("--otlp-traces-endpoint", "grpc://127.0.0.1", "does not support grpc://"),
    ],
)
def test_a_bad_logger_stops_start_up_before_the_model_is_read(tmp_path, flag, value, message):
    assert message in failure_of(Server(None, flag, value, tmp_path, "--port", 0))


@pytest.mark.parametrize(
    "name", ["OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS"]
)
def test_bad_otlp_headers_are_blamed_on_the_variable_that_holds_them(tmp_path, collector, name):
    env = {"OTEL_EXPORTER_OTLP_HEADERS": "a=b"} | {name: "x"}
    server = Server(tmp_path, "--otlp-traces-endpoint", collector.url, env=env)
    assert f"{name} must have the form name=value" in failure_of(server)


def test_the_console_sums_up_as_the_engine_comes_to_rest(tiny_server):
    with tiny_server() as server:
        server.complete(**SMALL)
        server.wait_for_log("idle: tokens/s")
        assert "0 running, 0 waiting, 0 preempted; 0 preemption(s); KV use 0.0%" in server.log


def test_disable_log_stats_starts_no_console(tiny_server):
    with tiny_server("--disable-log-stats") as server:
        assert 'logger="console"' not in server.http.get("/metrics").text


def test_json_lines_agree_with_the_reply_and_hold_no_text(tiny_server, stats):
    with tiny_server("--stat-logger", f"jsonl:{stats}") as server:
        reply = server.complete(prompt="a confidential prompt", n=3, max_tokens=5, ignore_eos=True)
        stop(server)
    start, *lines = read_lines(stats)
    (request,) = [line for line in lines if line["type"] == "request"]
    counts = [line["counts"] for line in lines if line["type"] == "step"]
    assert start["config"]["model_name"] == server.model
    assert {line["version"] for line in [start, *lines]} == {1}
    assert (request["id"], request["metrics"]) == (reply["id"], reply["metrics"])
    assert sum(count["output_tokens"] for count in counts) == 3 * 5
    assert sum(count["prompt_tokens"] for count in counts) == reply["usage"]["prompt_tokens"]
    assert "confidential" not in stats.read_text()


def test_json_lines_still_have_every_field_and_type_of_version_1(tiny_server, stats):
    flags = ("--slo-ttft-ms", 500, "--stat-logger", f"jsonl:{stats}")
    with tiny_server(*TIGHT_CACHE, *flags) as server:
        server.complete(**PREEMPTED)
        reject_one(server)
        stop(server)
    assert fields_by_type(stats) >= fields_by_type(VERSION_1_SAMPLE)
    # A field that is added goes into the later sample, or nothing would guard it.
    differences = fields_by_type(stats) ^ fields_by_type(LATER_SAMPLE)
    timed = {"late", "drafts"}  # Whether a step has these depends on timing.
    assert {path for path, _ in differences if timed.isdisjoint(path)} == set()


def test_sighup_makes_a_rotated_file_anew(tiny_server, stats):
    with tiny_server("--stat-logger", f"jsonl:{stats}") as server:
        before = server.complete(**SMALL)["id"]
        wait_until(lambda: request_ids(stats))
        rotated = stats.rename(stats.with_suffix(".1"))
        server.process.send_signal(signal.SIGHUP)
        wait_until(stats.exists)
        after = server.complete(**SMALL)["id"]
        stop(server)
    assert (request_ids(rotated), request_ids(stats)) == ([before], [after])


def test_out_of_descriptors_memory_is_still_read_and_sighup_keeps_the_old_file(tiny_server, stats):
    with tiny_server("--stat-logger", f"jsonl:{stats}") as server:
        rotated = stats.rename(stats.with_suffix(".1"))
        pid, kind = server.process.pid, resource.RLIMIT_NOFILE
        limits = resource.prlimit(pid, kind)
        resource.prlimit(pid, kind, (3, limits[1]))  # The client keeps the connection that it has.
        resident = server.metrics()("process_resident_memory_bytes")
        assert resident == pytest.approx(memory_bytes(server, "VmRSS"), rel=0.5)
        server.process.send_signal(signal.SIGHUP)
        server.wait_for_log("Too many open files; lines go to the old file")
        before = server.complete(**SMALL)["id"]
        wait_until(lambda: request_ids(rotated))
        resource.prlimit(pid, kind, limits)
        wait_until(stats.exists)
        after = server.complete(**SMALL)["id"]
        assert dropped(server, "jsonl") == 0
        stop(server)
    assert (request_ids(rotated), request_ids(stats)) == ([before], [after])


def test_a_sighup_while_the_model_loads_is_not_forgotten(tiny_server, stats, tmp_path):
    def is_sighup_pending():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(status.partition("ShdPnd:")[2].split()[0], 16) != 0

    os.mkfifo(template := tmp_path / "template")
    flags = ("--stat-logger", f"jsonl:{stats}", "--chat-template", template)
    with closing(tiny_server(*flags)) as server:
        wait_until(stats.exists)
        stats.rename(stats.with_suffix(".1"))
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: not is_sighup_pending())
        assert "ready; try" not in server.log
        template.write_text("{{ messages }}")  # Loading has waited for this.
        wait_until(stats.exists)


def test_every_line_is_json_after_a_run_that_was_killed_in_mid_line(tiny_server, stats):
    whole = VERSION_1_SAMPLE.read_text()
    stats.write_text(whole + whole[:40])
    with tiny_server("--stat-logger", f"jsonl:{stats}") as server:
        stop(server)
        assert "removed an unfinished last line of 40 bytes" in server.log
    assert stats.read_text().startswith(whole)
    assert read_lines(stats)[whole.count("\n")]["type"] == "start"


def test_with_standard_error_closed_no_socket_or_file_takes_its_place(tiny_model, stats):
    command = [TROUPE, "serve", tiny_model, "--load-format", "dummy", "--port", "0"]
    command += ["--stat-logger", f"jsonl:{stats}"]
    process = subprocess.Popen(["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", *command])
    try:
        wait_until(lambda: read_lines(stats))
        standard = [os.readlink(f"/proc/{process.pid}/fd/{number}") for number in range(3)]
    finally:
        process.kill()
        process.wait()
    assert standard == ["/dev/null"] * 3


def test_a_command_gets_the_last_lines_after_ctrl_c(tiny_model, tmp_path):
    log, stats = tmp_path / "log", tmp_path / "stats"
    command = [TROUPE, "serve", tiny_model, "--load-format", "dummy", "--port", "0"]
    # tac writes nothing until its input ends.
    command += ["--stat-logger", f"exec:tac > {stats}"]
    with log.open("w") as stderr:
        process = subprocess.Popen(command, stderr=stderr, start_new_session=True)
    try:
        wait_until(lambda: "ready; try" in log.read_text())
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(timeout=60) == 0
    finally:
        process.kill()
    assert read_lines(stats)[-1]["type"] == "start"


def test_a_command_inherits_no_descriptor_and_no_signal_setting(tiny_server, stats):
    with tiny_server("--stat-logger", f"exec:echo $$ > {stats}; exec cat > /dev/null"):
        child = Path("/proc") / str(wait_until(lambda: read_lines(stats))[0])
        wait_until(lambda: (child / "comm").read_text() == "cat\n")
        wait_until(lambda: sorted(os.listdir(child / "fd")) == ["0", "1", "2"])
        status = dict(line.split(":", 1) for line in (child / "status").read_text().splitlines())
    assert int(status["SigBlk"], 16) == 0
    assert int(status["SigIgn"], 16) & (1 << (signal.SIGPIPE - 1)) == 0


def test_a_sleeping_logger_delays_no_request_and_loses_only_counted_steps(
    tiny_server, stats, tmp_path
):
    gate, late = tmp_path / "gate", tmp_path / "late"
    os.mkfifo(gate)
    flags = ("--stat-logger", f"exec:read go < {gate}; cat > {late}")
    with tiny_server("--stat-logger", f"jsonl:{stats}", *flags, "--threads", 1) as server:
        try:
            ids = []
            while dropped(server, "exec") == 0:
                assert len(ids) < 1000, "the queue has no bound"
                ids.append(server.complete(**SMALL | {"n": 16, "max_tokens": 200})["id"])
            ids.append(server.complete(**SMALL)["id"])
            produced = count_produced(server, stats)
        finally:
            gate.write_text("\n")
        wait_until(lambda: late.exists() and '"type":"rejection"' in late.read_text())
        assert len(read_lines(late)) + dropped(server, "exec") == produced
        assert request_ids(late) == ids
        assert server.log.count("stat logger exec cannot keep up") == 1


def test_a_command_that_never_ends_is_terminated_at_shutdown(tiny_server, stats):
    command = f"exec:trap 'echo 2 >> {stats}; exit' TERM; echo 1 > {stats}; sleep 600 & wait"
    with tiny_server("--stat-logger", command) as server:
        wait_until(lambda: read_lines(stats))
        server.complete(**SMALL | {"max_tokens": 300})
        stop(server)
        assert "stat logger exec did not finish in time" in server.log
    wait_until(lambda: read_lines(stats) == [1, 2])


@pytest.mark.parametrize(
    ("spec", "label", "num_written", "cause"),
    [
        ("exec:read a; read b; kill -KILL $$", "exec", 2, "the command"),
        ("exec:exit 3", "exec", 0, "the command"),
        ("jsonl:/dev/full", "jsonl-2", 0, "No space left on device"),
        ("jsonl:{fifo}", "jsonl-2", 0, "cannot open"),
    ],
)
def test_a_failed_logger_is_reported_once_and_all_it_loses_is_counted(
    tiny_server, stats, spec, label, num_written, cause
):
    os.mkfifo(fifo := stats.with_name("fifo"))
    flags = ("--stat-logger", f"jsonl:{stats}", "--stat-logger", spec.format(fifo=fifo))
    with tiny_server(*flags) as server:
        for _ in range(5):
            assert server.complete(**SMALL)["usage"]["completion_tokens"] == 4
        num_lost = count_produced(server, stats) - num_written
        wait_until(lambda: dropped(server, label) >= num_lost)
        assert dropped(server, label) == num_lost
        stop(server)
        (warning,) = [line for line in server.log.splitlines() if "stat logger" in line]
    assert f"stat logger {label} failed" in warning
    assert cause in warning


def test_lines_are_whole_after_a_disk_fills_and_is_cleared(tiny_server, stats):
    # The limit holds for the server's log too, so the file starts well ahead of that.
    stats.write_text(json.dumps({"type": "old", "padding": "x" * 100_000}) + "\n")
    with tiny_server("--stat-logger", f"jsonl:{stats}") as server:
        wait_until(lambda: len(read_lines(stats)) == 2)
        pid, kind = server.process.pid, resource.RLIMIT_FSIZE
        limits = resource.prlimit(pid, kind)
        resource.prlimit(pid, kind, (stats.stat().st_size + 10, limits[1]))
        reject_one(server)
        wait_until(lambda: dropped(server, "jsonl") == 1)
        resource.prlimit(pid, kind, limits)
        reject_one(server)
        wait_until(lambda: len(read_lines(stats)) == 3)
    assert [line["type"] for line in read_lines(stats)] == ["old", "start", "rejection"]


def test_a_request_is_a_span_under_its_caller_with_a_child_for_each_choice(tiny_server, collector):
    env = {"OTEL_SERVICE_NAME": "mine", "OTEL_EXPORTER_OTLP_HEADERS": "x-tenant=a%20b"}
    with tiny_server(*TIGHT_CACHE, "--otlp-traces-endpoint", collector.url, env=env) as server:
        headers = {"traceparent": f"00-{TRACE}-{CALLER}-01"}
        reply = server.http.post("/v1/completions", json=PREEMPTED, headers=headers).json()
        stop(server)
    ((path, headers, message),) = collector.posts
    assert path == "/v1/traces"
    assert (headers["Content-Type"], headers["x-tenant"]) == ("application/x-protobuf", "a b")
    assert attributes_of(message.resource_spans[0].resource)["service.name"] == "mine"

    (request,), metrics = collector.spans("llm_request"), reply["metrics"]
    assert (request.trace_id.hex(), request.parent_span_id.hex()) == (TRACE, CALLER)
    assert request.kind == Span.SPAN_KIND_SERVER
    assert request.start_time_unix_nano / 1e9 == pytest.approx(reply["created"], abs=60)
    expected = {
        "gen_ai.request.model": server.model,
        "gen_ai.request.choice.count": 2,
        "gen_ai.response.id": reply["id"],
        "gen_ai.response.finish_reasons": ["length", "length"],
        "gen_ai.usage.input_tokens": 8,
        "gen_ai.usage.output_tokens": 2 * 40,
        "gen_ai.latency.e2e": pytest.approx(metrics["e2e_time_ms"] / 1e3),
    }
    assert {key: attributes_of(request)[key] for key in expected} == expected

    assert metrics["num_preemptions"] > 0
    for span, choice in zip(collector.spans("llm_choice"), metrics["choices"], strict=True):
        assert (span.trace_id, span.parent_span_id) == (request.trace_id, request.span_id)
        assert attributes_of(span)["troupe.choice.index"] == choice["index"]
        nanoseconds = span.end_time_unix_nano - span.start_time_unix_nano
        assert nanoseconds / 1e6 == pytest.approx(choice["e2e_time_ms"])
        events = [event.name for event in span.events]
        assert events.count("preempted") == events.count("resumed") == choice["num_preemptions"]


def test_spans_carry_the_callers_state_and_the_sampling_and_may_be_gzipped(tiny_server, collector):
    env = {"OTEL_EXPORTER_OTLP_COMPRESSION": "gzip"}
    headers = [("traceparent", f"00-{TRACE}-{CALLER}-01")]
    headers += [("tracestate", "a=1 , b@c=x:y"), ("tracestate", "d=2")]
    with tiny_server("--otlp-traces-endpoint", collector.url, env=env) as server:
        body = SMALL | {"temperature": 0.7, "top_p": 0.9}
        assert server.http.post("/v1/completions", json=body, headers=headers).status_code == 200
        stop(server)
        assert "COMPRESSION" not in server.log
    assert [headers["Content-Encoding"] for _, headers, _ in collector.posts] == ["gzip"]
    (request,), (choice,) = collector.spans("llm_request"), collector.spans("llm_choice")
    assert request.trace_state == choice.trace_state == "a=1,b@c=x:y,d=2"
    assert attributes_of(request)["gen_ai.request.temperature"] == 0.7
    assert attributes_of(request)["gen_ai.request.top_p"] == 0.9


def test_spans_carry_the_account_and_the_trace_that_exemplars_name(tiny_server, collector):
    with tiny_server("--api-key", "secret", "--otlp-traces-endpoint", collector.url) as server:
        metrics = server.complete(**SMALL, n=2)["metrics"]
        scrape = server.http.get("/metrics", headers={"Accept": "application/openmetrics-text"})
        stop(server)
    (request,) = collector.spans("llm_request")
    assert set(re.findall(r'trace_id="(\w+)"', scrape.text)) == {request.trace_id.hex()}
    spans = [request, *collector.spans("llm_choice")]
    for span, figures in zip(spans, [metrics, *metrics["choices"]], strict=True):
        attributes, breakdown = attributes_of(span), figures["breakdown_ms"]
        found = {cause: attributes[f"troupe.breakdown.{cause}"] * 1e3 for cause in breakdown}
        assert found == pytest.approx(breakdown)
        assert attributes["troupe.tenant"] == "key-1"


def test_a_request_that_shutdown_ends_is_exported_as_an_error(tiny_server, collector):
    flags = ("--otlp-traces-endpoint", f"{collector.url}/v1/traces", "--shutdown-timeout", 0)
    with tiny_server(*flags) as server, start_request(server, **ENDLESS):
        stop(server)
    (request,) = collector.spans("llm_request")
    assert request.status == Status(code="STATUS_CODE_ERROR", message="the engine was shut down")
    assert collector.posts[0][0] == "/v1/traces"


def test_a_stalled_collector_delays_no_request_and_then_gets_a_batch(tiny_server, collector):
    collector.may_answer.clear()
    with tiny_server("--otlp-traces-endpoint", collector.url) as server:
        server.complete(**SMALL)
        wait_until(lambda: collector.posts)
        for _ in range(5):
            server.complete(**SMALL)
        collector.may_answer.set()
        wait_until(lambda: len(collector.spans("llm_request")) == 6)
        assert dropped(server, "otlp") == 0
    assert len(collector.posts) == 2
    assert len({span.trace_id for span in collector.spans("llm_request")}) == 6


def test_each_request_that_a_collector_refuses_is_counted(tiny_server, collector):
    collector.status = 500
    with tiny_server("--otlp-traces-endpoint", collector.url) as server:
        for _ in range(3):
            server.complete(**SMALL, n=2)
        wait_until(lambda: dropped(server, "otlp") >= 3)
        collector.status = 200
        server.complete(**SMALL)
        wait_until(lambda: len(collector.spans("llm_request")) == 4)
        assert dropped(server, "otlp") == 3
        server.wait_for_log("the collector answered with status 500")


@pytest.mark.parametrize("status", [429, 502, 503, 504, None])
def test_a_busy_or_lost_collector_gets_the_same_spans_again_after_growing_waits(
    tiny_server, collector, status
):
    collector.replies = [(status, {}, b"")] * 2
    with tiny_server("--otlp-traces-endpoint", collector.url) as server:
        server.complete(**SMALL)
        wait_until(lambda: len(collector.posts) == 3)
        assert dropped(server, "otlp") == 0
        stop(server)
        assert "stat logger" not in server.log
    first, second, third = (message for _, _, message in collector.posts)
    assert first == second == third
    assert collector.times[1] - collector.times[0] >= 0.8 * 0.25
    assert collector.times[2] - collector.times[1] >= 0.8 * 0.5


@pytest.mark.parametrize("is_date", [False, True])
def test_a_retry_waits_as_long_as_the_collector_asks(tiny_server, collector, is_date):
    with tiny_server("--otlp-traces-endpoint", collector.url) as server:
        moment = int(time.time()) + 3
        wait = formatdate(moment, usegmt=True) if is_date else "2"
        collector.replies = [(429, {"Retry-After": wait}, b"")]
        server.complete(**SMALL)
        wait_until(lambda: len(collector.posts) == 2)
    assert collector.times[1] >= (moment - 0.05 if is_date else collector.times[0] + 2)


def test_a_wait_beyond_the_time_out_loses_the_batch_and_holds_back_the_next(tiny_server, collector):
    collector.replies = [(503, {"Retry-After": "3"}, b"")]
    env = {"OTEL_EXPORTER_OTLP_TIMEOUT": "2000"}
    with tiny_server("--otlp-traces-endpoint", collector.url, env=env) as server:
        ids = [server.complete(**SMALL)["id"]]
        server.wait_for_log("status 503, and the time-out of 2 s leaves no other try")
        ids.append(server.complete(**SMALL)["id"])
        wait_until(lambda: len(collector.posts) == 2)
        assert dropped(server, "otlp") == 1
    spans = collector.spans("llm_request")
    assert [attributes_of(span)["gen_ai.response.id"] for span in spans] == ids
    assert collector.times[1] - collector.times[0] >= 3


def test_a_silent_collector_is_given_up_at_the_time_out(tiny_server, collector):
    collector.may_answer.clear()
    env = {"OTEL_EXPORTER_OTLP_TRACES_TIMEOUT": "200"}
    with tiny_server("--otlp-traces-endpoint", collector.url, env=env) as server:
        server.complete(**SMALL)
        wait_until(lambda: dropped(server, "otlp") == 1, timeout=8)  # The default is 10 s.


def partial_success(num_rejected, message):
    partial = {"rejected_spans": num_rejected, "error_message": message}
    return ExportTraceServiceResponse(partial_success=partial)


@pytest.mark.parametrize(
    ("status", "answer", "num_lost", "words"),
    [
        (200, partial_success(2, "too\nold"), 1, r'rejected 2 span(s): "too\nold"'),
        (200, partial_success(0, "going away"), 0, 'the trace collector warns: "going away"'),
        (400, status_pb2.Status(code=3, message="no tenant"), 1, 'status 400: "no tenant"'),
    ],
)
def test_what_a_collector_rejects_is_counted_with_its_reason_and_not_sent_again(
    tiny_server, collector, status, answer, num_lost, words
):
    collector.replies = [(status, {}, answer.SerializeToString())]
    with tiny_server("--otlp-traces-endpoint", collector.url) as server:
        server.complete(**SMALL)
        server.wait_for_log(words)
        assert dropped(server, "otlp") == num_lost
        stop(server)
    assert len(collector.posts) == 1


def test_the_path_the_resource_and_the_batches_are_as_the_user_set_them(tiny_server, collector):
    env = {
        "OTEL_RESOURCE_ATTRIBUTES": "service.name=mine,service.version=7,k8s.pod.name=a%20b",
        "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "4",
        "OTEL_BSP_SCHEDULE_DELAY": "600000",
    }
    with tiny_server("--otlp-traces-endpoint", f"{collector.url}/in/spans", env=env) as server:
        server.complete(**SMALL, n=8)
        time.sleep(0.75)  # Three times the default delay.
        assert collector.posts == []
        stop(server)
    groups = [message.resource_spans[0] for _, _, message in collector.posts]
    assert [len(group.scope_spans[0].spans) for group in groups] == [4, 4, 1]
    expected = {"service.name": "mine", "service.version": "7", "k8s.pod.name": "a b"}
    assert attributes_of(groups[-1].resource) == expected
    path, headers, _ = collector.posts[0]
    assert (path, headers["User-Agent"].partition("/")[0]) == ("/in/spans", "troupe")


def test_a_ratio_keeps_the_traces_that_the_sdk_keeps(tiny_server, collector):
    traces = [number * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128 for number in range(1, 41)]
    sampler = TraceIdRatioBased(0.3)
    kept = [each for each in traces if sampler.should_sample(None, each, "").decision.is_sampled()]
    assert 0 < len(kept) < len(traces)
    env = {"OTEL_TRACES_SAMPLER": "traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0.3"}
    with tiny_server("--otlp-traces-endpoint", collector.url, env=env) as server:
        for trace in traces:
            headers = {"traceparent": f"00-{trace:032x}-{CALLER}-00"}
            server.http.post("/v1/completions", json=SMALL, headers=headers).raise_for_status()
        stop(server)
    assert [int.from_bytes(span.trace_id) for span in collector.spans("llm_request")] == kept


def test_otel_sdk_disabled_sends_nothing(tiny_server, collector):
    env = {"OTEL_SDK_DISABLED": "True"}
    with tiny_server("--otlp-traces-endpoint", collector.url, env=env) as server:
        server.complete(**SMALL)
        stop(server)
        assert "no traces are sent, since OTEL_SDK_DISABLED" in server.log
    assert collector.posts == []


def test_a_collector_with_its_own_certificate_gets_the_clients(tiny_server, tmp_path):
    def issue(name):
        key, certificate = tmp_path / f"{name}.key", tmp_path / f"{name}.crt"
        request = f"req -x509 -newkey ed25519 -nodes -subj /CN={name}"
        command = ["openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run([*command, "-keyout", key, "-out", certificate], check=True)
        return str(certificate), str(key)

    own, client = issue("collector"), issue("client")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client[0])
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain(*own)
    env = {
        "OTEL_EXPORTER_OTLP_CERTIFICATE": own[0],
        "OTEL_EXPORTER_OTLP_TRACES_CLIENT_CERTIFICATE": client[0],
        "OTEL_EXPORTER_OTLP_CLIENT_KEY": client[1],
        "no_proxy": "127.0.0.1",
    }
    with Collector() as collector:
        collector.socket = tls.wrap_socket(collector.socket, server_side=True)
        collector.timeout = 30
        url = collector.url.replace("http:", "https:")
        with tiny_server("--otlp-traces-endpoint", url, env=env) as server:
            server.complete(**SMALL)
            collector.handle_request()
            wait_until(lambda: collector.spans("llm_request"))


def test_the_embedding_example_counts_the_same_tokens_as_the_engine(tmp_path):
    command = [TROUPE.with_name("embed_example"), write_checkpoint(tmp_path)]
    output = subprocess.check_output(command, text=True, timeout=60)
    assert output.count("The longest river is") == 3
    assert output.endswith(
        f"tokens by the logger: {3 * 16}\ntokens by the metrics: {3 * 16}\nrecords dropped: 0\n"
    )
