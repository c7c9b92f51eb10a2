"""Whatever clients send, the server's memory stays within the bounds that its flags set."""

from contextlib import ExitStack

import pytest
from harness import SMOLLM2, Server, wait_until
from heavy_requests import (
    BYSTANDER,
    KINDS,
    TEXT,
    answer_to,
    answers_to,
    bystander,
    heavy_request,
    take_peak_bytes,
)
from usage import MIB, cap_memory, memory_bytes
from wire import Connection, completion_request, endless_request, head, start_request

WORKING = 16 * MIB
BUFFERED = 16 * MIB
BODY = 4 * MIB
# The rows of the table in docs/operations.md that these requests can fill: work, buffers, grammars.
BOUND = 4 * WORKING + 3 * BUFFERED + 3 * WORKING // 2


@pytest.fixture(scope="module")
def bounded(tiny_server):
    flags = ["--max-working-bytes", WORKING, "--max-buffered-bytes", BUFFERED, "--threads", 1]
    with tiny_server(*flags) as server:
        server.complete(**BYSTANDER, guided_regex="a+")
        server.idle_bytes = memory_bytes(server, "VmRSS")
        yield server


def assert_served_or_past_a_limit(status, message):
    limits = ["(--max-working-bytes)", "(--max-buffered-bytes)", "(--max-model-len)", "too complex"]
    assert status == 200 or any(limit in message for limit in limits), message


@pytest.mark.parametrize("kind", KINDS)
def test_one_request_takes_no_more_than_its_working_memory_and_its_buffers(bounded, kind):
    assert answer_to(bounded, heavy_request(kind, 500)) == (200, "")
    take_peak_bytes(bounded)
    before = memory_bytes(bounded, "VmRSS")
    # By its size, it reaches the limit as it is parsed, rendered, tokenized or compiled.
    for num_bytes in BODY, BODY // 4, BODY // 16:
        status, message = answer_to(bounded, heavy_request(kind, num_bytes))
        assert status in {200, 400}
        assert_served_or_past_a_limit(status, message)
    assert take_peak_bytes(bounded) - before < WORKING + BUFFERED


def test_all_kinds_at_once_stay_in_bounds_while_another_client_is_served(bounded):
    requests = [heavy_request(kind, size) for size in [BODY // 16, BODY // 4] for kind in KINDS]
    with bystander(bounded, pause=0.005) as served:
        answers = answers_to(bounded, requests + [heavy_request("one word", BODY)] * 8)
        assert served
    for answer in answers:
        assert_served_or_past_a_limit(*answer)
    assert take_peak_bytes(bounded) - bounded.idle_bytes < BOUND
    assert "out of memory" not in bounded.log


@pytest.mark.parametrize("kind", ["wide JSON", "one word", "pattern"])
def test_work_past_the_limit_is_refused_by_its_name(bounded, kind):
    size = BODY // 32 if kind == "pattern" else BODY
    status, message = answer_to(bounded, heavy_request(kind, size))
    assert status == 400
    assert f"{WORKING} bytes (--max-working-bytes)" in message


def test_the_first_constraint_is_not_charged_for_the_index_of_the_vocabulary():
    # Its 49,152 tokens make over 65,536 branches of 16 bytes.
    with Server(SMOLLM2, "--max-working-bytes", MIB, "--threads", 1) as server:
        reply = server.complete(prompt="Say yes:", guided_regex="yes", max_tokens=4)
    assert reply["choices"][0]["text"] == "yes"


def test_a_request_counts_for_its_parsed_form_if_that_is_larger_than_its_body(tiny_server):
    # 20,000 messages, each of which takes over 100 bytes once it is parsed.
    request = heavy_request("messages", 240_000)
    with tiny_server("--max-buffered-bytes", "1M", "--threads", 1) as server:
        status, message = answer_to(server, request)
        assert answer_to(server, heavy_request("wide JSON", 240_000)) == (200, "")
    assert status == 400
    assert "its parsed form" in message


OUT_OF_MEMORY = {
    "to read this request": lambda: heavy_request("prose", 64 * MIB),
    "to prepare this request": lambda: heavy_request("wide JSON", 8 * MIB),
    # Each of the 1,024 choices has 24 KB of escapes.
    "for this reply": lambda: completion_request(
        {"prompt": "\x01" * 4000, "n": 1024, "echo": True, "max_tokens": 0}
    ),
}


@pytest.mark.parametrize("purpose", OUT_OF_MEMORY)
def test_where_the_system_has_no_memory_a_request_gets_503(tiny_server, purpose):
    flags = ["--max-working-bytes", "1G", "--max-buffered-bytes", "512M", "--max-body-bytes", "64M"]
    with tiny_server(*flags, "--threads", 1) as server:
        expected = server.complete(**BYSTANDER)["choices"]
        cap_memory(server, 24 * MIB)
        answer = answer_to(server, OUT_OF_MEMORY[purpose]())
        assert answer == (503, f"the server has not enough memory {purpose}")
        assert server.complete(**BYSTANDER)["choices"] == expected


def test_a_reply_that_outgrows_the_system_s_memory_as_it_is_gathered_fails_alone(tiny_server):
    # Up to 256,000 tokens, each with over 160 bytes of logprobs.
    fields = {"prompt": "a", "n": 256, "max_tokens": 1000, "ignore_eos": True, "logprobs": 20}
    with tiny_server("--max-buffered-bytes", "2G", "--threads", 1) as server:
        expected = server.complete(**BYSTANDER)["choices"]
        cap_memory(server, 8 * MIB)
        answer = answer_to(server, completion_request(fields))
        assert answer == (503, "the server has not enough memory for this reply")
        assert server.complete(**BYSTANDER)["choices"] == expected


def test_past_the_limit_on_connections_clients_get_503_and_probes_are_answered(tiny_server):
    request = completion_request(BYSTANDER)
    flags = ["--max-connections", 4, "--max-num-seqs", 1, "--threads", 1]
    with tiny_server(*flags) as server, ExitStack() as stack:
        busy = [stack.enter_context(endless_request(server))]
        busy += [stack.enter_context(start_request(server, prompt="a")) for _ in range(2)]
        server.http.close()
        busy.append(stack.enter_context(Connection(server, request)))
        status, message = answer_to(server, request)
        assert (status, "--max-connections" in message) == (503, True)
        assert answer_to(server, head("GET /live HTTP/1.1")) == (200, "")
        server.wait_for_log("the limit is 4 (--max-connections)")
        busy[0].close()
        assert [connection.read_reply().status for connection in busy[1:]] == [200] * 3
        # Many more than the limit, so each must have left the count.
        for _ in range(30):
            wait_until(lambda: answer_to(server, request) == (200, ""))


@pytest.mark.parametrize(("num_more", "status"), [(1022, 400), (1023, 431)])
def test_a_request_has_a_header_for_each_64_bytes_of_the_limit(bounded, num_more, status):
    request = head(f"POST {TEXT} HTTP/1.1", "Content-Length: 0", *["a:"] * num_more)
    assert answer_to(bounded, request)[0] == status
