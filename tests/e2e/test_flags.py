"""How flags are spelled, where they come from, and what becomes of vLLM's."""

import json
import re
import subprocess
from datetime import UTC, datetime, timedelta
from unittest.mock import ANY

import pytest
from harness import ROOT, TROUPE, Server, failure_of


def engine_of(server):
    return server.get("/metrics.json")["engine"]


@pytest.fixture(scope="module")
def help_text():
    return subprocess.check_output([TROUPE, "serve", "--help"], text=True)


def test_the_help_fits_a_terminal(help_text):
    assert max(map(len, help_text.splitlines())) <= 80
    assert re.search(r"--port UINT\n +The port to listen on.* Default: 8000\.", help_text)


def test_keep_alive_comments_are_on_by_default(help_text):
    assert re.search(r"--sse-keep-alive-interval [^-]*Default:\s+10\.", help_text)


def test_the_reference_has_every_flag(help_text):
    flags = set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", help_text, re.MULTILINE))
    pages = [(ROOT / "docs" / name).read_text() for name in ["flags.md", "api.md"]]
    documented = set(re.findall(r"--[\w-]+", "".join(pages)))
    assert len(flags) > 50
    assert flags - documented == set()


@pytest.mark.parametrize(
    ("flags", "length"),
    [
        ("--max-model-len 1.5k", 1500),
        ("--max-model-len auto", 4096),
        ("--max-model-len -1", 4096),
        ("--max-model-len 64 --max_model_len 128", 128),
    ],
)
def test_a_length_is_read_as_vllm_reads_it(tiny_server, flags, length):
    with tiny_server(*flags.split()) as server:
        assert engine_of(server)["max_model_len"] == length


@pytest.mark.parametrize("wanted", [64, 65])
def test_the_log_says_if_the_token_budget_lowers_the_number_of_choices(tiny_server, wanted):
    with tiny_server("--max-num-seqs", wanted, "--max-num-batched-tokens", 64) as server:
        assert engine_of(server)["max_num_seqs"] == 64
        lowered = re.findall(r"--max-num-seqs is lowered from (\d+) to (\d+)", server.log)
    assert lowered == ([("65", "64")] if wanted > 64 else [])


def test_every_switch_has_a_no_form(tiny_server, help_text):
    switches = re.findall(r"^  --([\w-]+)(?:, --[\w-]+)?$", help_text, re.MULTILINE)
    assert "enforce-eager" in switches
    with tiny_server(*[f"--no_{name}" for name in switches]) as server:
        assert engine_of(server)["enable_prefix_caching"] is False


def test_harmless_vllm_flags_are_each_logged(tiny_server):
    flags = [
        "--no-enable-log-requests",
        "--swap_space=4",
        *["-pp", "1", "-O3"],
        *["--cudagraph-capture-sizes", "1", "2", "4"],
        *["--compilation-config", '{"mode": 3}'],
        *["--allowed-methods", '["*"]'],
    ]
    with tiny_server(*flags) as server:
        logged = re.findall(r"--(\S+) has no effect", server.log)
    assert sorted(logged) == [
        "allowed-methods",
        "compilation-config",
        "cudagraph-capture-sizes",
        "enable-log-requests",
        "optimization-level",
        "pipeline-parallel-size",
        "swap-space",
    ]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--enable-ssl-refresh"], "--enable-ssl-refresh is not supported"),
        (["--no-enable-ssl-refresh", "--enable-ssl-refresh"], "-refresh is not supported"),
        (["--hf-overrides", "[1]"], "--hf-overrides: must be a JSON object"),
        (["--max-num-seqs", "0"], "--max-num-seqs: must be at least 1"),
        (["-pp", "2"], "--pipeline-parallel-size 2 is not supported; it can only be 1"),
        (["-pp=2"], "--pipeline-parallel-size 2 is not supported"),
        (["--logprobs-mode", "raw"], "use one of: raw_logprobs"),
        (["--ssl-cert-reqs", "2"], "--ssl-cert-reqs 2 is not supported"),
        (["--logits-processors=sesame"], "does not take --logits-processors;"),
        (["--enable-auto-tool-choice", "--load-format", "dummy"], "requires --tool-call-parser"),
        (["--api-key", ""], "--api-key: cannot be empty"),
        (["--tenants", ""], "--tenants: cannot be empty"),
        (["--host", ""], "--host: cannot be empty"),
        (["--port", ""], "--port: cannot be empty"),
        (["--ssl-certfile", ""], "--ssl-certfile: cannot be empty"),
        (["--shutdown-timeout", ""], "--shutdown-timeout: cannot be empty"),
        (["--max-nesting", "257"], "--max-nesting must be at most 256, got 257"),
        (["--api-key", "--enforce-eager"], "--api-key needs a value, but --enforce-eager follows"),
        (["--api-key=", "--seed=1"], "--api-key needs a value, but --seed follows"),
        (["--swap-space", "--hf-token=sesame"], "--swap-space needs a value"),
        (["--allowed-origins", "https://app.example/"], "a host with no path"),
        (["--max-body-bytes", "4MB"], "--max-body-bytes: must be a number"),
        (["--max-unread-bytes", "-1"], "--max-unread-bytes: must be at least 1"),
        (["--max-stop-strings", "-1"], "--max-stop-strings must be at least 0"),
        (["--long-prefill-token-threshold", "-1"], "threshold must be at least 0, got -1"),
        (["--long-prefill-token-threshold", "4097"], "context of 4096 tokens, got 4097"),
        (["--client-timeout", "0"], "--client-timeout: must be at least"),
        (["--model", "another"], "--model"),
    ],
)
def test_a_flag_that_cannot_be_honoured_stops_the_start(tiny_model, flags, words):
    message = failure_of(Server(tiny_model, *flags), statuses=(1, 2))
    assert words in message
    assert "sesame" not in message


def test_all_the_unsupported_flags_are_named_at_once(tiny_model):
    flags = """-pp 2 --kv-transfer-config sesame --enable-ssl-refresh --enable-eplb
        --structured-outputs-config.disable_any_whitespace true"""
    message = failure_of(Server(tiny_model, *flags.split()), statuses=(2,))
    names = ["pipeline-parallel-size", "kv-transfer-config", "ssl-refresh", "eplb", "whitespace"]
    assert [name for name in names if name not in message] == []
    assert "sesame" not in message


def test_the_keys_of_an_object_add_up_however_they_are_given(tiny_server, tmp_path):
    config = tmp_path / "serve.yaml"
    config.write_text("hf-overrides:\n  max_position_embeddings: 777\n")
    flags = ["-sc.method", "ngram", "--speculative_config.num_speculative_tokens=2"]
    flags += ["--spec-tokens", 3, "--structured-outputs-config.backend", "xgrammar"]
    with tiny_server(*flags, "--config", config, "-cc.mode=3") as server:
        assert engine_of(server)["max_model_len"] == 777
        drafts = server.complete(prompt="a", max_tokens=1)["metrics"]["speculative_decoding"]
        assert drafts["num_spec_tokens"] == 3
        assert "--structured-outputs-config.backend has no effect" in server.log


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ([], 0, "are in order"),
        (["--max-model-len", "5000"], 1, "context of 4096"),
        (["--ssl-certfile", "absent.pem"], 1, "absent.pem"),
        (["--load-format", "auto"], 1, "neither model.safetensors"),
    ],
)
def test_a_dry_run_checks_the_setup_and_opens_no_port(tiny_model, flags, status, words):
    command = [TROUPE, "serve", tiny_model, "--load-format", "dummy", "--dry-run", *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (done.returncode, words in done.stderr) == (status, True), done.stderr
    assert "listening" not in done.stderr


@pytest.mark.parametrize("flag", ["--unheard-of", "--port=x", "--dtype=x", "--max-nesting=257"])
def test_a_wrong_flag_has_a_status_of_its_own(tiny_model, flag):
    command = [TROUPE, "serve", tiny_model, flag]
    assert subprocess.run(command, capture_output=True, timeout=60, check=False).returncode == 2


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_config_file_gives_what_the_command_line_leaves_out(tiny_model, tmp_path, newline):
    config = tmp_path / "serve.yaml"
    config.write_text(
        f"""\ufeff# After a byte-order mark.
model: {tiny_model}
load_format: dummy
served-model-name: [first, "007"]
max-model-len: 1K
max-num-seqs: 7
enable-prefix-caching: no
no-enable-per-request-metrics: true
quantization: null
enable-lora: false
api-key: from the file
compilation-config:
  cudagraph_capture_sizes: [1, 2]
""",
        newline=newline,
    )
    server = Server(None, "--max-num-seqs", 3, "--config", config, env={"VLLM_API_KEY": "other"})
    server.api_key = "from the file"
    with server:
        assert [entry["id"] for entry in server.get("/v1/models")["data"]] == ["first", "007"]
        expected = {"max_model_len": 1024, "max_num_seqs": 3, "enable_prefix_caching": False}
        assert expected.items() <= engine_of(server).items()
        assert "metrics" not in server.complete(prompt="a", max_tokens=1)
        assert "--compilation-config has no effect" in server.log


@pytest.mark.parametrize("is_model_in_file", [True, False])
def test_a_last_argument_is_the_model_only_if_the_file_has_none(
    tiny_model, tmp_path, is_model_in_file
):
    config = tmp_path / "serve.yaml"
    config.write_text(f"load-format: dummy\nmodel: {tiny_model if is_model_in_file else ''}")
    names = ["--served-model-name", "first", "second", *([] if is_model_in_file else [tiny_model])]
    with Server(None, "--config", config, *names) as server:
        assert [entry["id"] for entry in server.get("/v1/models")["data"]] == ["first", "second"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("seed: 1\nmax-num-sequences: 4", 'line 2: "max-num-sequences" is not a flag'),
        ("seed: 1\nblock-size: many", "line 2: Could not convert: --block-size"),
        ("seed: [1, 2]", "line 1: seed takes one value"),
        ("enforce-eager: maybe", "line 1: enforce-eager must be true or false"),
        ("chat-template: {{ messages }}", "in quotes"),
        ('max-num-seqs: ""', "line 1: --max-num-seqs: cannot be empty"),
        ("api-key:", "line 1: api-key is empty"),
        ("enable-ssl-refresh: true", "--enable-ssl-refresh is not supported"),
        ("config: other.yaml", 'line 1: "config" is not a flag'),
        ("--seed 1", 'line 1: expected lines such as "port: 8000"'),
        ("seed: 1\n---\nseed: 2", "line 3: a second document"),
        ("seed: 1\n  threads: 2", "serve.yaml, line 2"),
        (None, "serve.yaml: No such file"),
    ],
)
def test_a_fault_in_a_config_file_is_placed(tiny_model, tmp_path, text, words):
    if text is not None:
        (tmp_path / "serve.yaml").write_text(text)
    server = Server(tiny_model, "--config", tmp_path / "serve.yaml")
    assert words in failure_of(server, statuses=(2,))


def test_the_nesting_limit_is_a_flag(tiny_server):
    def post(depth):
        body = '{"prompt": "a", "user_data": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"
        return server.http.post("/v1/completions", content=body)

    with tiny_server("--max-nesting", 256) as server:
        assert post(256).status_code == 200
        assert re.search(r"256 .*--max-nesting", post(257).json()["error"]["message"])


def test_a_json_log_has_one_object_a_line(tiny_server):
    name = 'a "quoted"\nname'
    with tiny_server("--log-format", "json", env={"TZ": "JST-9"}) as server:
        reply = server.complete(prompt=[5, 6, 7], n=2, max_tokens=4, min_tokens=4, request_id=name)
        server.wait_for_log("quoted")
        lines = [json.loads(line) for line in server.log.splitlines()]
    (request,) = [line for line in lines if json.dumps(f"cmpl-{name}") in line["message"]]
    others = {(*line, line["level"]) for line in lines if line is not request}
    assert others == {("time", "level", "message", "info")}
    assert request == {
        "time": ANY,
        "level": "info",
        "message": ANY,
        "id": f"cmpl-{name}",
        "outcome": "length",
        "num_choices": 2,
        "prompt_tokens": 3,
        "output_tokens": 2 * 4,
        "num_preemptions": 0,
        "e2e_time_ms": reply["metrics"]["e2e_time_ms"],
    }
    age = datetime.now(UTC) - datetime.fromisoformat(lines[0]["time"])
    assert timedelta(0) < age < timedelta(minutes=30)


@pytest.mark.parametrize("is_asked", [True, False])
def test_the_end_of_standard_input_ends_the_server_only_if_asked(tiny_server, is_asked):
    flags = ["--exit-on-stdin-close"] if is_asked else []
    with tiny_server(*flags, stdin=subprocess.PIPE) as server:
        server.process.stdin.write(b"input is discarded\n")
        server.process.stdin.flush()
        assert server.complete(prompt="a")["choices"]
        server.process.stdin.close()
        if is_asked:
            assert server.process.wait(timeout=60) == 0
            assert "standard input has closed" in server.log
        else:
            assert server.complete(prompt="a")["choices"]
