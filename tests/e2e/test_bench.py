"""`troupe bench`, against Troupe and against a mock with faults."""

import json
import os
import socket
import subprocess
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from harness import ROOT, TROUPE
from mock_openai import MockOpenAI

SMALL = ["--num-prompts", 2, "--input-len", 20, "--output-len", 4, "--rounds", 1]


@pytest.fixture
def bench(tmp_path):
    def run(*arguments, status=0, wrapper=()):
        path = tmp_path / "report.json"
        path.unlink(missing_ok=True)
        done = subprocess.run(
            [*wrapper, TROUPE, "bench", *map(str, arguments), "--output-json", path],
            capture_output=True,
            text=True,
            env={name: value for name, value in os.environ.items() if name != "VLLM_API_KEY"},
            timeout=120,
        )
        assert done.returncode == status, done.stderr
        report = json.loads(path.read_text()) if path.exists() else {}
        results = next(iter(report.get("workloads", [])), {}).get("results")
        return SimpleNamespace(
            out=done.stdout, err=done.stderr, path=path, report=report, results=results
        )

    return run


def test_counts_agree_with_the_servers_metrics(bench, tiny_server, tiny_vocabulary):
    with tiny_server("--api-key", "secret", "--threads", 1) as server:
        flags = ["serve", server.url, "--vocab-size", tiny_vocabulary]
        assert "HTTP 401" in bench(*flags, status=1).err
        load = ["--num-prompts", 5, "--input-len", 40, "--output-len", 6, "-n", 3, "--rounds", 2]
        run = bench(*flags, *load, "--api-key", "secret", "--goodput", "e2el:100000")
        scrape = server.wait_until_idle()
    assert (run.report["format_version"], run.report["kind"]) == (1, "serve")
    assert "secret" not in run.path.read_text() + run.out + run.err
    for each in run.results[0]["rounds"]:
        counts = [each[key] for key in ["good", "prompt_tokens", "output_tokens", "cached_tokens"]]
        assert counts == [5, 5 * 40, 5 * 3 * 6, 0]
        assert each["tokens_per_second"] == pytest.approx(90 / each["seconds"])
    assert scrape("vllm:generation_tokens_total") == 8 + 2 * 90  # With the warm-up.
    assert scrape("vllm:prefix_cache_hits_total") == 0


def test_a_files_prompts_are_not_cached_from_round_to_round(bench, tiny, tmp_path):
    records = [
        {"prompt": "a river " * 40, "max_tokens": 3},
        {"messages": [{"role": "user", "content": "a lake " * 40}]},
    ]
    path = tmp_path / "prompts.jsonl"
    path.write_text("\r\n".join(map(json.dumps, records)), encoding="utf-8-sig")
    rounds = bench("serve", tiny.url, "--prompt-file", path, "--output-len", 5).results[0]["rounds"]
    assert [(each["output_tokens"], each["cached_tokens"]) for each in rounds] == [(8, 0)] * 3


def test_servers_take_turns_and_get_fresh_prompts(bench):
    with MockOpenAI() as a, MockOpenAI() as b:
        servers = [f"a={a.url}", f"b={b.url}/v1,model=other"]
        extra = ["--extra-body", '{"top_k": null, "min_p": 0.1}']
        run = bench("serve", *servers, "--workload", "prefill", *extra)
    arrivals = sorted(
        (time, name) for name, mock in [("a", a), ("b", b)] for time, _, _ in mock.requests[1:]
    )
    assert "".join(name for _, name in arrivals) == "aaabbb" + "bbbaaa" + "aaabbb"
    assert len({tuple(body["prompt"][:8]) for body in a.bodies + b.bodies}) == 18
    assert b.bodies[0] | {"prompt": len(b.bodies[0]["prompt"])} == {
        "model": "other",
        "prompt": 1024,
        "max_tokens": 1,
        "ignore_eos": True,
        "speculation": False,
        "temperature": 0.8,
        "top_p": 0.95,
        "min_p": 0.1,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    first, second = (
        3 * 1024 / sorted(each["seconds"] for each in entry["rounds"])[1] for entry in run.results
    )
    assert run.results[1]["ratio"] == pytest.approx(first / second)
    assert f"{first / second:.2f}x" in run.out
    assert "round 3 of 3, prefill, b" in run.err


def test_concurrency_is_limited_and_an_arrival_that_waits_is_timed_from_its_arrival(bench):
    load = ["--num-prompts", 6, "--max-concurrency", 2, "--output-len", 2, "--rounds", 1]
    with MockOpenAI(first_token_s=0.05, gap_s=0.05) as mock:
        run = bench("serve", mock.url, *load, "--request-rate", 1e6, "--goodput", "ttft:49")
    assert mock.most_in_flight == 2
    assert run.results[0]["ttft_ms"]["max"] >= 2 * 100 + 50 - 1
    assert run.results[0]["e2el_ms"]["max"] >= 3 * 100 - 1
    assert run.results[0]["goodput"] == 0


def test_split_n_serves_a_server_that_lacks_n(bench):
    with MockOpenAI("no n") as mock:
        assert "split-n" in bench("serve", mock.url, *SMALL, "-n", 3, status=1).out
    with MockOpenAI("no n") as mock:
        run = bench("serve", f"{mock.url},split-n", *SMALL, "-n", 3)
    prompts = [body["prompt"] for body in mock.bodies]
    assert [prompts.count(prompt) for prompt in prompts] == [3] * 6
    figures = run.results[0]["rounds"][0]
    assert [figures[key] for key in ["completed", "prompt_tokens", "output_tokens"]] == [2, 40, 24]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("refusal", r'HTTP 503: "too\u001b[2J busy"'),
        ("page", 'HTTP 502: "<h1>Bad gateway</h1>"'),
        ("no stream", "0 of 1 choices finished"),
        ("cut", "0 of 1 choices finished"),
        ("error event", "the device failed"),
        ("stall", "(--timeout)"),
        ("short", "3 output tokens instead of 4"),
        ("cached", "16 tokens of a fresh prompt came from a cache"),
        ("drafts in metrics", "4 output tokens were drafts"),
        ("drafts in timings", "6 output tokens were drafts"),
    ],
)
def test_a_fault_is_named_and_spoils_only_its_server(bench, fault, cause):
    timeout = 1 if fault == "stall" else 60
    with MockOpenAI() as sound, MockOpenAI(fault) as faulty:
        run = bench("serve", sound.url, faulty.url, *SMALL, "--timeout", timeout, status=1)
    assert [(each["valid"], each["ratio"]) for each in run.results] == [(True, 1), (False, None)]
    assert cause in run.results[1]["rounds"][0]["faults"][0]["cause"]
    assert cause in run.out
    assert "\x1b" not in run.out + run.err


def test_edit_is_greedy_may_be_drafted_and_leaves_nothing_for_the_next_request(bench):
    with MockOpenAI("drafts in timings") as mock:
        run = bench("serve", mock.url, "--workload", "edit", "--num-prompts", 2)
    assert run.results[0]["valid"]
    assert [each["accepted_drafts"] for each in run.results[0]["rounds"]] == [6] * 3
    assert len({body["cache_salt"] for body in mock.bodies}) == 6
    for body in mock.bodies:
        assert (body["temperature"], body["max_tokens"]) == (0, 300)
        assert "speculation" not in body
        assert "def read_orders" in body["prompt"]


def test_random_prompts_get_no_drafts_from_a_server_that_would_check_any(
    bench, tiny_server, tiny_vocabulary
):
    with tiny_server("--spec-method", "ngram", "--spec-tokens", 4, "--threads", 1) as server:
        flags = ["serve", server.url, "--vocab-size", tiny_vocabulary, "--rounds", 1]
        loop = {"allowed_token_ids": [20]}
        load = ["--num-prompts", 1, "--input-len", 8, "--output-len", 40, "--extra-body"]
        plain = bench(*flags, *load, json.dumps(loop))
        drafted = bench(*flags, *load, json.dumps(loop | {"speculation": None}), status=1)
    assert plain.results[0]["rounds"][0]["accepted_drafts"] == 0
    assert "output tokens were drafts" in drafted.out


def test_what_could_not_be_checked_is_said(bench):
    with MockOpenAI("no usage") as mock:
        run = bench("serve", mock.url, *SMALL)
    assert "does not report cached tokens" in run.out
    assert run.results[0]["rounds"][0]["output_tokens"] == 8


def test_https_needs_a_trusted_certificate(bench, tmp_path):
    pem = tmp_path / "server.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=mock -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", pem, "-out", pem], check=True)
    with MockOpenAI(certificate=pem) as mock:
        assert "certificate" in bench("serve", mock.url, *SMALL, status=1).err
        assert bench("serve", mock.url, *SMALL, "--ca-file", pem).results[0]["valid"]


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ([], 1, "cannot read http://127.0.0.1:"),
        (["--workload", "quick"], 2, "quick"),
        (["--request-rate", "nan"], 2, "--request-rate"),
        (["--num-prompts", 0], 2, "must be between 1 and"),
        (["--prompt-file", ""], 2, "--prompt-file: cannot be empty"),
        (["--timeout", 0], 2, "--timeout"),
        (["--ceilings", "./absent", "--no-ignore-eos"], 2, "--ceilings excludes --no-ignore-eos"),
        (["--ceilings", "./absent", "--ignore-eos"], 1, "./absent"),
        (["--prompt-file", "absent.txt"], 1, "absent.txt"),
        (["--model", "m", "--extra-body", "{top_k: 1}"], 1, "--extra-body is not valid JSON"),
        (["--model", "m", "--extra-body", '{"n": 2}'], 1, 'may not set "n"'),
        (["--api-key", "key\r\nX: y"], 1, "line break"),
    ],
)
def test_a_mistake_is_named(bench, flags, status, cause):
    with socket.socket() as closed:  # Bound, so that the port is ours, but not listening.
        closed.bind(("127.0.0.1", 0))
        run = bench("serve", f"127.0.0.1:{closed.getsockname()[1]}", *flags, status=status)
    assert cause in run.err
    assert not run.report


def test_a_round_too_large_to_write_out_is_refused(bench, tmp_path):
    path = tmp_path / "prompts.txt"
    path.write_text("a" * 49_997 + "\n" + "a" * 49_999)  # With its quotes, the mean is 50,000.
    with MockOpenAI() as mock:
        run = bench("serve", mock.url, "--prompt-file", path, "--num-prompts", 40_001, status=1)
    assert "--num-prompts must be at most 40000 for prompts of 50000 bytes" in run.err
    assert not mock.requests


def test_a_failed_save_keeps_the_earlier_rounds_and_the_text(bench, tmp_path):
    full_disk = ["env", "--ignore-signal=XFSZ", "prlimit", "--fsize=2500"]
    with MockOpenAI() as mock:
        run = bench("serve", mock.url, *SMALL[:-1], 20, status=1, wrapper=full_disk)
    assert f"cannot write {run.path}: File too large" in run.err
    assert 0 < len(run.results[0]["rounds"]) < 20
    assert "round 20 of 20" in run.err
    assert "output tokens/s" in run.out
    assert list(tmp_path.iterdir()) == [run.path]


def test_a_report_keeps_its_files_mode_and_goes_through_a_link(tmp_path):
    file, link = tmp_path / "private.json", tmp_path / "link.json"
    file.touch(mode=0o600)
    link.symlink_to(file)
    with MockOpenAI() as mock:
        for name, path in ("first", file), ("second", link):
            server = f"{name}={mock.url}"
            command = [TROUPE, "bench", "serve", server, *map(str, SMALL), "--output-json", path]
            subprocess.run(command, check=True, timeout=120)
            assert json.loads(file.read_text())["servers"][0]["name"] == name
            assert file.stat().st_mode & 0o777 == 0o600


def test_the_engines_cost_is_measured_without_weights(bench, tiny_model):
    flags = ["--streams", 4, "--output-len", 16, "--waiting", 20, "--rounds", 1]
    report = bench("engine", tiny_model, *flags).report
    assert (report["kind"], report["streams"], report["waiting"]) == ("engine", 4, 20)
    for name in ["tokens_per_second", "server_cpu_us_per_token", "step_us", "step_us_with_waiting"]:
        assert report["rounds"][name] == [report[name]]
        assert report[name] > 0


def test_float_products_are_held_to_the_ceiling_of_float32(bench):
    report = bench("ceilings", "--threads", 1, "--weight-bits", 4.5, "--float-products").report
    assert report["ceiling_options"]["weight_bits"] == 4.5
    assert report["product_flops_per_second"] == report["flops_per_second"] > 0


def test_the_chart_draws_bars_in_proportion_and_names_as_text(bench, tmp_path):
    with MockOpenAI() as a, MockOpenAI(gap_s=0.01) as b, MockOpenAI("short") as c:
        run = bench("serve", f"<a&>={a.url}", b.url, f"c={c.url}", *SMALL, status=1)
    svg = tmp_path / "chart.svg"
    chart = [sys.executable, ROOT / "tools" / "bench" / "chart.py", "-o", svg]
    subprocess.run([*chart, f"16 bits={run.path}", run.path], check=True)
    tree = ElementTree.parse(svg)
    assert {"<a&>", "16 bits", "report", "invalid"} <= {
        text.text for text in tree.iterfind("{*}text")
    }
    rates = [each["tokens_per_second"] for each in run.results[:2]]
    widths = [float(bar.get("width")) for bar in tree.iterfind("{*}rect")]
    assert widths == pytest.approx([max(widths) * rate / max(rates) for rate in rates] * 2, abs=0.1)
