"""Who starts when, and who is turned away: admission, priorities and the queue's limits."""

import openai
import pytest
from wire import endless_request, start_request

SHORT = {"prompt": [1, 2, 3], "max_tokens": 4, "ignore_eos": True}


@pytest.fixture(scope="module")
def by_priority(tiny_server):
    flags = "--scheduling-policy", "priority", "--max-num-queued-tokens", 20
    with tiny_server("--max-num-seqs", 1, "--threads", 1, *flags) as server:
        yield server


@pytest.fixture(scope="module")
def impatient(tiny_server):
    with tiny_server("--max-num-seqs", 1, "--threads", 1, "--max-queue-time", 0.1) as server:
        yield server


def assert_asks_to_retry(reply, words):
    assert reply.status_code == 503
    assert int(reply.headers["Retry-After"]) > 0
    assert words in reply.json()["error"]["message"]


def test_by_default_choices_wait_for_kv_and_none_is_preempted(tiny_server):
    # One choice grows to all 16 blocks.
    with tiny_server("--num-gpu-blocks-override", 16, "--threads", 1) as server:
        with endless_request(server, max_tokens=250):
            body = server.get("/metrics.json")
        server.wait_until_idle()
        assert (
            server.complete(**SHORT | {"n": 4, "max_tokens": 250})["usage"]["total_tokens"] == 1003
        )
        assert server.metrics()("vllm:num_preemptions_total") == 0
    assert body["engine"]["admission_policy"] == "forecast"
    series = body["metrics"]["troupe_choices_waiting"]["series"]
    waiting = {each["labels"]["reason"]: each["value"] for each in series}
    assert waiting.pop("kv") > 0
    assert waiting == {"slots": 0, "preempted": 0, "intake": 0}


def test_the_long_prefill_threshold_caps_a_prompt_unless_it_is_alone(tiny_server):
    def steps_for(server, prompts):
        before = server.wait_until_idle()("vllm:iteration_tokens_total_count")
        server.complete(prompt=prompts, max_tokens=1)
        return server.wait_until_idle()("vllm:iteration_tokens_total_count") - before

    with tiny_server("--long-prefill-token-threshold", 10) as server:
        assert steps_for(server, [[1] * 100]) == 1
        # The first prompt takes ten steps. The second fits beside its last piece.
        assert steps_for(server, [[2] * 100, [3] * 10]) == 10


def test_queued_requests_start_by_priority_and_then_by_arrival(by_priority):
    priorities = {"c": 5, "a": -1, "d": 5, "b": 0}
    with endless_request(by_priority, priority=-2):
        queued = [
            start_request(by_priority, **SHORT, priority=priority, request_id=name)
            for name, priority in priorities.items()
        ]
    for connection in queued:
        with connection:
            assert connection.read_reply().status == 200
    newest_first = [record["id"] for record in by_priority.get("/requests?limit=4")["data"]]
    assert newest_first == [f"cmpl-{name}" for name in "dcba"]


def test_a_priority_needs_the_flag(one_slot):
    reply = one_slot.http.post("/v1/completions", json=SHORT | {"priority": 1})
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, "priority")
    assert "--scheduling-policy priority" in reply.json()["error"]["message"]


def test_a_full_queue_refuses_until_it_has_room(tiny_server):
    with tiny_server("--max-num-seqs", 1, "--max-num-queued-reqs", 8) as server:
        with endless_request(server):
            reply = server.http.post("/v1/completions", json={"prompt": "a"})
        assert_asks_to_retry(reply, "8 (--max-num-queued-reqs)")
        assert server.wait_until_idle()("troupe_requests_rejected_total", reason="queue_full") == 1
        assert len(server.complete(prompt="a", n=8)["choices"]) == 8


def test_too_many_queued_prompt_tokens_are_refused(by_priority):
    with endless_request(by_priority), start_request(by_priority, prompt=[1] * 18):
        reply = by_priority.http.post("/v1/completions", json=SHORT)
    assert_asks_to_retry(reply, "limit of 20 (--max-num-queued-tokens)")


@pytest.mark.parametrize("stream", [False, True])
def test_a_request_that_waits_too_long_is_refused(impatient, stream):
    with endless_request(impatient):
        reply = impatient.http.post("/v1/completions", json=SHORT | {"stream": stream})
    assert_asks_to_retry(reply, "0.1 s (--max-queue-time)")
    assert reply.elapsed.total_seconds() >= 0.1
    impatient.wait_for_log("still queued after 0.1 s")
    impatient.wait_until_idle()
    assert len(list(impatient.stream("/v1/completions", **SHORT))) == 4


def test_a_request_that_would_be_late_is_refused_by_its_stated_time_out(tiny_server):
    def post(seconds):
        headers = {"x-stainless-read-timeout": seconds}
        return server.http.post("/v1/completions", json=SHORT, headers=headers)

    with tiny_server(
        "--max-num-seqs", 1, "--threads", 1, "--max-choices", 16000, "--scheduling-policy", "fcfs"
    ) as server:
        assert [post("1e-6").status_code for _ in range(2)] == [200, 200]  # It is idle.
        # No machine computes these 60 million tokens in a minute.
        with endless_request(server, n=15000, max_tokens=4000):
            assert_asks_to_retry(post("1e-6"), "time-out of 1e-06 s")
            with pytest.raises(openai.InternalServerError, match="time-out of 60 s") as refusal:
                server.openai.chat.completions.create(
                    model=server.model, messages=[{"role": "user", "content": "a"}], timeout=60
                )
            assert refusal.value.response.headers["Retry-After"] == "60"
        assert server.wait_until_idle()("troupe_requests_rejected_total", reason="overloaded") == 2


def test_a_choice_that_gives_up_its_slot_has_the_same_tokens_and_logprobs(tiny_server):
    request = {
        "prompt": [1, 2, 3],
        "max_tokens": 200,
        "seed": 8,
        "ignore_eos": True,
        "frequency_penalty": 0.3,
        "repetition_penalty": 1.1,
        "structured_outputs": {"regex": "([a-m]+ [n-z]+ )*"},
        "logprobs": 1,
        "return_token_ids": True,
    }
    headers = {"Authorization": "Bearer second"}
    with tiny_server("--max-num-seqs", 1, "--threads", 1, "--api-key", "first", "second") as server:
        alone = server.complete(**request)
        # The two tenants take turns at the one slot.
        with endless_request(server, headers=["Authorization: Bearer first"]):
            reply = server.http.post("/v1/completions", json=request, headers=headers).json()
    record = reply["metrics"]["choices"][0]
    assert record["breakdown_ms"]["waiting_for_slot"] > record["queue_time_ms"]
    assert (record["num_preemptions"], record["recomputed_tokens"]) == (0, 0)
    assert reply["choices"] == alone["choices"]
