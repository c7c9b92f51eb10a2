"""A signal lets the requests in flight finish, for a time; a failure ends them at once."""

import json
import resource
import signal
import socket
import time
from contextlib import ExitStack, closing

import pytest
from harness import Server, hub_environment, wait_until
from wire import Connection, completion_request, endless_request, start_request

REQUEST = {"prompt": "The play", "seed": 1, "max_tokens": 50}
PATIENT = ["--max-num-seqs", 1, "--shutdown-timeout", 600]
# It reads nothing and never ends, until the server gives up on it and terminates it.
STUCK_LOGGER = ["--stat-logger", "exec:exec sleep 60"]


def logged_outcomes(path):
    lines = map(json.loads, path.read_text().splitlines())
    return sorted(line["outcome"] for line in lines if line["type"] == "request")


def begin_draining(server):
    server.process.terminate()
    wait_until(lambda: server.http.get("/health").status_code == 503)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_an_idle_server_exits_cleanly(tiny_server, number):
    with tiny_server(*PATIENT) as server:
        server.process.send_signal(number)
        assert server.process.wait(timeout=60) == 0


@pytest.mark.parametrize("stream", [False, True])
def test_draining_finishes_accepted_requests_and_refuses_new_ones(tiny_server, tmp_path, stream):
    stats = tmp_path / "stats.jsonl"
    with tiny_server(*PATIENT, "--stat-logger", f"jsonl:{stats}") as server:
        expected = server.complete(**REQUEST)["choices"][0]["text"]
        with (
            endless_request(server) as running,
            start_request(server, stream=stream, **REQUEST) as queued,
        ):
            begin_draining(server)
            assert server.http.get("/live").status_code == 200
            refused = server.http.post("/v1/completions", json=REQUEST)
            assert refused.status_code == 503
            assert "shutting down" in refused.json()["error"]["message"]
            running.close()
            reply = queued.read_reply()
            assert reply.is_stream == stream
            assert "".join(part["choices"][0]["text"] for part in reply.parts()) == expected
        assert server.process.wait(timeout=60) == 0
    assert logged_outcomes(stats) == ["abort", "length", "length"]


@pytest.mark.parametrize("is_running_streamed", [False, True])
def test_requests_that_outlast_the_timeout_end_with_an_error_and_are_logged(
    tiny_server, tmp_path, is_running_streamed
):
    stats = tmp_path / "stats.jsonl"
    flags = ["--max-num-seqs", 1, "--shutdown-timeout", 0.1, "--max-unread-bytes", 1 << 30]
    with tiny_server(*flags, "--stat-logger", f"jsonl:{stats}") as server, ExitStack() as stack:
        running = stack.enter_context(endless_request(server, stream=is_running_streamed))
        requests = [(running, is_running_streamed)] + [
            (stack.enter_context(start_request(server, stream=stream, **REQUEST)), stream)
            for stream in (False, True)
        ]
        server.process.terminate()
        for connection, stream in requests:
            reply = connection.read_reply()
            error = reply.parts()[-1]["error"]
            assert (reply.status, error["code"]) == (200 if stream else 500, 500)
            assert "the engine was shut down" in error["message"]
        assert server.process.wait(timeout=60) == 0
    assert logged_outcomes(stats) == ["error"] * 3


def test_neither_a_stuck_logger_nor_a_silent_client_holds_up_the_exit(tiny_server, tmp_path):
    stats = tmp_path / "stats.jsonl"
    flags = ["--shutdown-timeout", 0.1, *STUCK_LOGGER, "--stat-logger", f"jsonl:{stats}"]
    with (
        tiny_server(*flags) as server,
        Connection(server, completion_request(REQUEST)[:-1]),
        endless_request(server, stream=True, n=8),
    ):
        server.process.terminate()
        assert server.process.wait(timeout=30) == 0
        assert "stat logger exec did not finish in time" in server.log
    assert len(logged_outcomes(stats)) == 1


def test_a_signal_ends_a_server_that_is_still_loading(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        env = hub_environment(silent_hub.getsockname()[1], tmp_path)
        with closing(Server("nobody/nothing", "--download-dir", tmp_path, env=env)) as server:
            server.wait_for_log("loading nobody/nothing")
            server.process.terminate()
            assert server.process.wait(timeout=60) == 128 + signal.SIGTERM


def test_a_stalled_step_fails_its_request_the_probes_and_the_process(tiny_server):
    # The logger keeps the failed server there to be asked.
    with tiny_server("--step-timeout", 1e-6, *STUCK_LOGGER) as server:
        reply = server.http.post("/v1/completions", json=REQUEST | {"prompt": [10] * 4000})
        assert reply.status_code == 500
        assert "--step-timeout" in reply.json()["error"]["message"]
        wait_until(lambda: server.http.get("/health").status_code == 503)
        assert server.http.get("/live").status_code == 503
        assert server.process.wait(timeout=60) == 1
        assert "the engine has stopped: a step took longer" in server.log


def test_a_server_that_is_stopped_for_longer_than_its_step_timeout_carries_on(tiny_server):
    def count_tokens():
        return server.metrics()("vllm:generation_tokens_total")

    with tiny_server("--step-timeout", 1.5) as server, endless_request(server):
        for _ in range(2):
            server.process.send_signal(signal.SIGSTOP)
            time.sleep(2)
            server.process.send_signal(signal.SIGCONT)
            wanted = count_tokens() + 2000
            wait_until(lambda wanted=wanted: count_tokens() > wanted)
        assert server.http.get("/health").status_code == 200


def test_a_server_whose_log_reaches_the_limit_on_file_size_carries_on(tiny_server):
    with tiny_server() as server:
        limit = len(server.log.encode()) + 1000
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (limit, limit))
        for _ in range(30):  # Each gets a line of over 100 bytes.
            server.complete(**REQUEST)
        server.process.terminate()
        assert server.process.wait(timeout=60) == 0
        assert len(server.log.encode()) == limit


def test_a_second_signal_ends_the_server_at_once(tiny_server):
    with tiny_server(*PATIENT) as server, endless_request(server):
        begin_draining(server)
        server.process.terminate()
        assert server.process.wait(timeout=60) == 128 + signal.SIGTERM
