"""`troupe report`, on logs with chosen figures and on those that servers wrote."""

import gzip
import json
import math
import re
import subprocess
from random import Random

import pytest
from harness import ROOT, TROUPE, wait_until

EARLIER_RELEASE = ROOT / "tests" / "fixtures" / "stats_without_accounts.jsonl"
NOON = 1_798_200_000  # 2026-12-25 12:00:00 UTC
CAUSES = ["intake", "waiting_for_slot", "waiting_for_kv", "preempted", "own"]
CAUSES += ["others_prefill", "others_decode", "engine"]
FATES = ["delivered", "abandoned", "recomputed", "discarded", "draft_rejected"]


def request(name, outcome="stop", tenant=None, work=None, delayed_by=(), **times):
    breakdown = dict.fromkeys(CAUSES, 0) | times
    total = sum(breakdown.values())
    metrics = {
        "queue_time_ms": breakdown["waiting_for_slot"],
        "e2e_time_ms": total,
        "preempted_time_ms": 0,
        "prompt_tokens": 10,
        "output_tokens": 4,
        "recomputed_tokens": 0,
        "breakdown_ms": breakdown,
        "delayed_by": list(delayed_by),
        "work_tokens": dict.fromkeys(FATES, 0) | (work or {"delivered": 13}),
        "device_time_ms": 250,
        "kv_block_seconds": 1.5,
        "choices": [{"arrival_to_first_token_ms": total / 2, "breakdown_ms": breakdown}],
    }
    head = {"version": 1, "type": "request", "time": NOON + total / 1000, "arrival_time": NOON}
    return head | {"id": name, "outcome": outcome, "tenant": tenant, "metrics": metrics}


def step(gaps):
    samples = {"arrival_to_first_token_ms": [], "itl_ms": gaps}
    head = {"version": 1, "type": "step", "time": NOON}
    return head | {"work": None, "counts": {"discarded_tokens": 0}, "samples": samples}


def lines_of(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


BULLY = {"id": "bully", "tenant": "b", "time_ms": 900}
LOG = lines_of(
    request("quick 🐘", tenant="a", own=500),
    request(
        "victim",
        "abort",
        "a",
        {"abandoned": 13},
        [BULLY],
        waiting_for_slot=3000,
        others_prefill=1000,
    ),
    request("bully", tenant="b", work={"delivered": 70, "recomputed": 4}, own=1500),
    {"version": 1, "type": "rejection", "time": NOON + 9, "reason": "overloaded", "tenant": "b"},
    {"version": 1, "type": "of a later release", "time": NOON},
)


def run(*arguments, data=b""):
    done = subprocess.run([TROUPE, "report", *arguments], input=data, capture_output=True)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def report(*arguments, data=b""):
    status, text, errors = run(*arguments, data=data)
    assert (status, errors) == (0, "")
    return text


def section(text, title):
    """Its lines, each as a list of its columns."""
    [found] = [part for part in text.split("\n\n") if part.startswith(title)]
    return [re.split(r" {2,}", line.strip()) for line in found.splitlines()]


def row(text, title, name):
    [found] = [cells[1:] for cells in section(text, title) if cells[0] == name]
    return found


def milliseconds(cell):
    number, unit = cell.split()
    return float(number) * {"ms": 1, "s": 1000}[unit]


def test_waste_causes_and_bills_are_the_sums_of_the_records():
    text = report(data=LOG.encode())
    assert text.startswith("2026-12-25 12:00:00 UTC to 2026-12-25 12:00:09 UTC\n")
    assert section(text, "Requests") == [
        ["Requests: 3 finished, 1 rejected"],
        *(["stop", "2"], ["abort", "1"], ["rejected: overloaded", "1"]),
    ]
    assert [cells[:3] for cells in section(text, "Waste")] == [
        ["Waste: 17.0% of 100 computed tokens"],
        ["delivered", "83", "83.0%"],
        ["abandoned", "13", "13.0%"],
        ["recomputed", "4", "4.0%"],
    ]
    assert [cells[:3] for cells in section(text, "Where")[1:]] == [
        ["waiting_for_slot", "3.000 s", "50.0%"],
        ["own", "2.000 s", "33.3%"],
        ["others_prefill", "1.000 s", "16.7%"],
    ]
    assert section(text, "Bills")[2:] == [
        ["a", "2", "0", "20", "8", "0.500", "3.000"],
        ["b", "1", "1", "10", "4", "0.250", "1.500"],
    ]
    assert row(text, "Latency", "first token")[-1] == "2.00 s"
    assert "cannot tell the gaps between tokens" in text


def test_what_is_spent_after_a_record_is_written_counts_too():
    work = dict.fromkeys(FATES, 0) | {"discarded": 25}
    bill = {"tenant": "b", "device_time_ms": 270, "kv_block_seconds": 2}
    late_step = step([]) | {"late": {"work_tokens": work}, "tenants": [bill]}
    text = report(data=(LOG + lines_of(late_step)).encode())
    assert row(text, "Waste", "discarded")[:2] == ["25", "20.0%"]
    assert row(text, "Bills", "b")[-2:] == ["0.270", "2.000"]


def test_the_slowest_requests_come_first_with_their_causes():
    assert section(report("--slowest", "2", data=LOG.encode()), "Slowest")[1:] == [
        ["4.00 s", "victim"],
        ["abort, 10 tokens in, 4 out, tenant a, arrived 2026-12-25 12:00:00 UTC"],
        ["waiting for a slot 3.00 s, others' prompts 1.00 s"],
        ["delayed 900 ms by bully of b"],
        ["1.50 s", "bully"],
        ["stop, 10 tokens in, 4 out, tenant b, arrived 2026-12-25 12:00:00 UTC"],
        ["its own work 1.50 s"],
    ]


def test_percentiles_are_within_a_hundredth_of_the_samples():
    random = Random(1)
    gaps = [round(random.lognormvariate(3, 2), 3) for _ in range(5000)]
    text = report(data=lines_of(step(gaps[:10]), step(gaps[10:])).encode())
    count, *shown = row(text, "Latency", "gap between tokens")
    expected = [sorted(gaps)[math.ceil(5000 * share) - 1] for share in (0.5, 0.9, 0.99, 1)]
    assert (count, [*map(milliseconds, shown)]) == ("5,000", pytest.approx(expected, rel=0.01))


def test_a_servers_log_agrees_with_its_replies_and_counters(tiny_server, tmp_path):
    log = tmp_path / "stats.jsonl"
    with tiny_server("--served-model-name", "tiny", "--stat-logger", f"jsonl:{log}") as server:
        body = {"prompt": [5, 6, 7], "max_tokens": 20, "ignore_eos": True}
        replies = [server.complete(**body, n=n) for n in (1, 4)]
        computed = server.wait_until_idle()("troupe_computed_tokens_total")
        wait_until(lambda: log.read_text().count('"type":"request"') == 2)
    text = report(log)
    assert text.startswith("tiny\n")
    assert f"Waste: 0.0% of {computed:.0f} computed tokens" in text
    assert row(text, "Latency", "gap between tokens")[0] == "95"
    *counts, device_seconds, _ = row(text, "Bills", "default")
    assert counts == ["2", "0", "6", "100"]
    billed = sum(reply["metrics"]["device_time_ms"] for reply in replies)
    assert float(device_seconds) == pytest.approx(billed / 1000, abs=0.001)
    slowest = max(replies, key=lambda reply: reply["metrics"]["e2e_time_ms"])
    assert section(text, "Slowest")[1][1] == slowest["id"]
    assert "no accounts" not in text


def test_a_log_of_an_earlier_release_opens_and_says_what_it_cannot_tell():
    records = [json.loads(line) for line in EARLIER_RELEASE.read_text().splitlines()]
    requests = [record for record in records if record["type"] == "request"]
    [aborted] = [record["metrics"] for record in requests if record["outcome"] == "abort"]
    text = report(EARLIER_RELEASE)
    assert "Requests: 3 finished, 1 rejected" in text
    longest = max(record["metrics"]["e2e_time_ms"] for record in requests)
    shown = milliseconds(row(text, "Latency", "whole request")[-1])
    assert shown == pytest.approx(longest, rel=0.005)
    wasted = row(text, "Signs of waste", "output of aborted or failed requests")[0]
    assert wasted == str(aborted["output_tokens"])
    assert row(text, "Bills", "default")[-2:] == ["-", "-"]
    assert "3 of 3 requests came from a release that kept no accounts" in text
    assert "Where the choices' time went" not in text
    assert "3 of 6 requests came" in report(EARLIER_RELEASE, "-", data=LOG.encode())


# Long enough for line breaks and pairs of surrogates to fall on the edges of the reader's chunks.
LONG_LOG = LOG + lines_of(*(request("x" * i + "🐘" * 20_000, own=i) for i in range(4)))
WINDOWS_LOG = LONG_LOG.replace("\n", "\r\n")
SAVED = {
    "CRLF and a mark": WINDOWS_LOG.encode("utf-8-sig"),
    "UTF-16": WINDOWS_LOG.encode("utf-16"),
    "big-endian UTF-16": ("\ufeff" + LONG_LOG).encode("utf-16-be"),
    "CR": LONG_LOG.replace("\n", "\r").encode(),
    "no last line break": LONG_LOG.rstrip().encode(),
    "blank lines": LONG_LOG.replace("\n", " \n\n").encode() + b"\x1a",
    "joined files with marks": LONG_LOG.replace("\n", "\n\ufeff").encode(),
    "gzip": gzip.compress(LOG.encode()) + gzip.compress(LONG_LOG.removeprefix(LOG).encode()),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, form):
    file = tmp_path / "mes données.jsonl"
    file.write_bytes(SAVED[form])
    assert report(file) == report(data=SAVED[form]) == report(data=LONG_LOG.encode())


def test_several_files_read_as_one(tmp_path):
    first, second, *rest = LOG.splitlines(keepends=True)
    (tmp_path / "1").write_text(first.rstrip())
    (tmp_path / "2").write_text("".join(rest))
    joined = report(tmp_path / "1", "-", tmp_path / "2", data=second.encode())
    assert joined == report(data=LOG.encode())


@pytest.mark.parametrize("tail", ['{"version":1,"ty', '{"version":1,"ty\r\n', "\0" * 100])
def test_a_torn_last_line_is_left_out_with_a_note(tail):
    text = report(data=(LOG + tail).encode())
    assert "The last line of standard input (line 6) is unfinished" in text
    assert "Requests: 3 finished" in text


def test_a_gzip_file_that_was_cut_short_gives_what_it_has():
    text = report(data=gzip.compress(LOG.encode())[:-4])
    assert "Requests: 3 finished" in text
    assert "stops short of its end" in text


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"version":1,"ty\n', "it is not valid JSON"),
        ("[1]\n", "a record must be an object"),
        ('{"version":2}\n', "its version is 2, and this release reads version 1"),
        (lines_of(request("x", own=-1)), "e2e_time_ms must be a number from 0 to 1e+10"),
        (lines_of(request("x", own=1) | {"id": 7}), "id must be a string"),
    ],
)
def test_a_bad_line_is_named_and_the_rest_is_reported(line, cause):
    status, text, errors = run(data=("\r\n" + line + LOG).encode())
    assert (status, errors) == (1, f"troupe report: standard input, line 2: {cause}\n")
    assert "Requests: 3 finished" in text
    assert "1 line could not be read" in text


def test_what_is_no_log_gets_a_short_error(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "prose").write_text("Once upon a time\n" * 1000)
    causes = {"absent": "No such file", "": "Is a directory", "empty": "found no records"}
    for name, cause in (causes | {"prose": "prose, line 1: it is not valid JSON"}).items():
        status, text, errors = run(tmp_path / name)
        assert (status, text) == (1, "")
        assert cause in errors
        assert len(errors.splitlines()) <= 12


def test_control_characters_are_spelled_out():
    name = "\x1b[2J\r\n\x07\x7f\x9b\u202e"
    delay = {"id": name, "tenant": name, "time_ms": 1}
    start = {"version": 1, "type": "start", "time": NOON, "config": {"model_name": name}}
    text = report(data=lines_of(start, request(name, "stop", name, None, [delay], own=1)).encode())
    assert text.count(r"\u001b[2J\u000d\u000a\u0007\u007f\u009b\u202e") == 6
    assert text.replace("\n", "").isprintable()


def test_memory_does_not_grow_with_the_log():
    def peak_bytes(process):
        with open(f"/proc/{process.pid}/status") as status:
            return 1024 * int(re.search(r"VmHWM:\s+(\d+)", status.read())[1])

    megabyte = lines_of(request("x" * 300, own=1), step([1.5] * 20)).encode() * 800
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([TROUPE, "report"], **pipes) as process:
        process.stdin.write(megabyte)
        before = peak_bytes(process)
        for _ in range(20):
            process.stdin.write(megabyte)
        growth = peak_bytes(process) - before
        assert b"Requests: 16,800 finished" in process.communicate()[0]
    assert growth < 1 << 20
