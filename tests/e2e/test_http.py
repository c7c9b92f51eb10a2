"""The HTTP layer, byte by byte."""

import json
import resource
from contextlib import ExitStack

import pytest
from harness import Metrics, wait_until
from usage import count_descriptors
from wire import ENDLESS, Connection, completion_request, endless_request, head

REQUEST = {"prompt": "The play", "seed": 1, "max_tokens": 8, "ignore_eos": True}
BODY = json.dumps(REQUEST).encode()
POST = "POST /v1/completions HTTP/1.1"


@pytest.fixture(scope="module")
def expected(tiny):
    return tiny.complete(**REQUEST)["choices"][0]["text"]


def text_of(reply):
    assert reply.status == 200, reply.body
    return "".join(part["choices"][0]["text"] for part in reply.parts())


def chunked(*pieces):
    return b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in [*pieces, b""])


def test_a_connection_is_kept_after_replies_streams_and_errors(tiny, expected):
    with Connection(tiny) as connection:
        for stream in [False, True, False]:
            connection.send(completion_request(REQUEST | {"stream": stream}))
            assert text_of(connection.read_reply()) == expected
            connection.send(completion_request({"stream": stream}))
            assert connection.read_reply().status == 400


def test_connection_close_is_obeyed(tiny):
    with Connection(tiny, head("GET /health HTTP/1.1", "Connection: close")) as connection:
        assert connection.read_reply().headers["Connection"] == "close"
        assert connection.read_until_closed() == b""


def test_a_request_may_arrive_a_byte_at_a_time(tiny, expected):
    with Connection(tiny) as connection:
        for byte in completion_request(REQUEST):
            connection.send(bytes([byte]))
        assert text_of(connection.read_reply()) == expected


def test_an_empty_line_before_a_request_is_skipped(tiny, expected):
    with Connection(tiny, (b"\r\n" + completion_request(REQUEST)) * 2) as connection:
        assert [text_of(connection.read_reply()) for _ in range(2)] == [expected] * 2


def test_a_chunked_body_is_joined(tiny, expected):
    data = head(POST, "Transfer-Encoding: chunked") + chunked(BODY[:1], BODY[1:20], BODY[20:])
    with Connection(tiny, data) as connection:
        assert text_of(connection.read_reply()) == expected


def test_a_client_that_expects_100_is_told_to_continue(tiny, expected):
    data = head(POST, f"Content-Length: {len(BODY)}", "Expect: 100-continue")
    with Connection(tiny, data) as connection:
        assert connection.read_head().status == 100
        connection.send(BODY)
        assert text_of(connection.read_reply()) == expected


def test_pipelined_requests_are_answered_in_order(tiny):
    lengths = [300, 1, 40]
    data = b"".join(completion_request(REQUEST | {"max_tokens": count}) for count in lengths)
    with Connection(tiny, data) as connection:
        replies = [connection.read_reply().json() for _ in lengths]
    assert [reply["usage"]["completion_tokens"] for reply in replies] == lengths


@pytest.mark.parametrize("stream", [False, True])
def test_http_1_0_gets_no_chunks_and_is_closed(tiny, expected, stream):
    with Connection(tiny, completion_request(REQUEST | {"stream": stream}, "1.0")) as connection:
        reply = connection.read_reply()
        assert connection.read_until_closed() == b""
    assert "Transfer-Encoding" not in reply.headers
    assert text_of(reply) == expected


def test_head_gives_the_length_and_no_body(tiny):
    data = head("HEAD /version HTTP/1.1") + head("GET /version HTTP/1.1")
    with Connection(tiny, data) as connection:
        first, second = connection.read_head(), connection.read_reply()
    assert first.status == second.status == 200
    assert int(first.headers["Content-Length"]) == len(second.body) > 0


@pytest.mark.parametrize(
    ("data", "status", "words"),
    [
        (head(POST, f"Content-Length: {2**24 + 1}"), 413, "--max-body-bytes"),
        (head(POST, f"Content-Length: {2**24 + 1}", "Expect: 100-continue"), 413, str(2**24)),
        (head(POST, "Transfer-Encoding: chunked") + chunked(*[b" " * 2**20] * 17), 413, "body"),
        (head(POST, "X-Padding: " + "x" * 2**16), 431, "--max-header-bytes"),
        (head(POST, *["X-Padding: " + "x" * 1000] * 70), 431, "--max-header-bytes"),
        (bytes(range(256)) + b"\r\n\r\n", 400, "not valid HTTP"),
        (head(POST, "Content-Length: many"), 400, "not valid HTTP"),
        (head(POST, "Transfer-Encoding: chunked") + b"zz\r\n", 400, "not valid HTTP"),
    ],
    ids=["body", "expected body", "chunks", "header", "headers", "garbage", "length", "chunk size"],
)
def test_an_unreadable_request_is_refused_and_its_connection_closed(tiny, data, status, words):
    with Connection(tiny, data) as connection:
        reply = connection.read_reply()
        assert connection.read_until_closed() == b""
    assert reply.status == reply.json()["error"]["code"] == status
    assert words in reply.json()["error"]["message"]


@pytest.mark.parametrize(
    "rest",
    [b"2\r\n{}\r\n0\r\nX-Trailer: " + b"a" * 70_000 + b"\r\n\r\n", b"2;name=" + b"a" * 300_000],
    ids=["trailer", "chunk extension"],
)
def test_the_header_limit_covers_the_framing_of_a_chunked_body(tiny, rest):
    with Connection(tiny, head(POST, "Transfer-Encoding: chunked") + rest) as connection:
        assert connection.read_reply().status == 431
    assert tiny.http.get("/health").status_code == 200


def test_a_field_too_long_for_the_parser_is_refused_under_any_limit(tiny_server):
    with tiny_server("--max-header-bytes", "1M") as server:
        with Connection(server, head("GET /health HTTP/1.1", "X-Long: " + "a" * 70_000)) as client:
            assert client.read_reply().status == 431
        assert server.http.get("/health").status_code == 200


def test_a_body_of_exactly_the_limit_is_read(tiny, expected):
    with Connection(tiny, head(POST, f"Content-Length: {2**24}") + BODY.ljust(2**24)) as connection:
        assert text_of(connection.read_reply()) == expected


def test_the_client_timeout_ends_slow_requests_but_not_slow_replies(tiny_server):
    with tiny_server("--client-timeout", 2, "--threads", 1) as server, ExitStack() as stack:
        stack.enter_context(endless_request(server))
        starts = [b"", b"POST /v1/comp", completion_request(REQUEST)[:-1]]
        for connection in [stack.enter_context(Connection(server, data)) for data in starts]:
            assert connection.read_until_closed() == b""
        server.wait_for_log("took over 2 s to send its request (--client-timeout)")
        with Connection(server, head("GET /metrics HTTP/1.1")) as connection:
            assert Metrics(connection.read_reply().body.decode())("troupe_requests_in_flight") == 1


def test_empty_lines_do_not_keep_an_idle_connection_open(tiny_server):
    def is_closed():
        try:
            connection.send(b"\r\n")
        except ConnectionError:
            return True
        return False

    with tiny_server("--client-timeout", 1) as server, Connection(server) as connection:
        wait_until(is_closed, timeout=20, interval=0.1)
        assert server.http.get("/health").status_code == 200


def test_the_body_of_a_request_that_takes_none_is_never_read_as_a_request(tiny):
    inner = head("GET /version HTTP/1.1")
    data = head("GET /health HTTP/1.1", f"Content-Length: {len(inner)}") + inner
    with Connection(tiny, data) as connection:
        assert connection.read_reply().status == 200
        assert connection.read_until_closed() == b""


def test_unread_streams_are_bounded_in_total_and_one_that_is_read_is_unharmed(tiny_server):
    body = ENDLESS | {"stream": True, "logprobs": 20, "n": 32}
    flags = ["--max-buffered-bytes", "4M", "--max-unread-bytes", "1G", "--threads", 1]
    with tiny_server(*flags) as server, ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(Connection(server, completion_request(body)))
        with Connection(server, completion_request(body | {"max_tokens": 1000})) as reader:
            assert len(reader.read_reply().events()) == 32 * 1000
        wait_until(lambda: server.metrics()("troupe_requests_total", outcome="error") == 4, 120)
        errors = [record["error"] for record in server.get("/requests")["data"] if record["error"]]
        assert ["held the most" in error for error in errors] == [True] * 4
        lines = [line for line in server.log.splitlines() if "closing a connection" in line]
        assert sum("(--max-buffered-bytes), and this one held the most" in x for x in lines) == 4


def test_unread_whole_replies_are_bounded_in_total_and_shut_no_one_out(tiny_server):
    body = ENDLESS | {"logprobs": 20, "n": 128, "max_tokens": 100}
    least_bytes = 128 * 100 * 21 * 64  # As docs/api.md counts logprobs.
    most_kept = (48 * 2**20 - 12_000_000) // least_bytes
    with tiny_server("--max-buffered-bytes", "48M", "--threads", 1) as server, ExitStack() as stack:
        clients = [
            stack.enter_context(Connection(server, completion_request(body))) for _ in range(6)
        ]
        statuses = [client.read_head().status for client in clients]
        assert set(statuses) <= {200, 503}
        assert server.complete(**REQUEST, unused="x" * 12_000_000)["choices"]
        # One that is evicted while it is being written out has a second in which to be read.
        cut = "closing a connection in the middle of its reply"
        wait_until(lambda: statuses.count(200) - server.log.count(cut) <= most_kept)
        # Each reply is more than the kernel's buffers take, so the server has held it until now.
        for client in clients:
            client.send(head("GET /live HTTP/1.1", "Connection: close"))
        were_kept = [is_served_to_the_end(client) for client in clients]
    num_kept = list(zip(statuses, were_kept, strict=True)).count((200, True))
    assert 1 <= num_kept <= most_kept


def is_served_to_the_end(client):
    try:
        return b"HTTP/1.1 200" in client.read_until_closed()[-200:]
    except ConnectionResetError:
        return False


def test_a_reply_under_way_takes_the_room_of_a_body_that_never_comes(tiny_server):
    hog = head(POST, f"Content-Length: {2**20}", "Expect: 100-continue")
    with tiny_server("--max-buffered-bytes", "1M") as server, Connection(server, hog) as holder:
        assert holder.read_head().status == 100
        assert (
            server.complete(**REQUEST | {"max_tokens": 1000})["usage"]["completion_tokens"] == 1000
        )
        reply = holder.read_reply()
    assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
    assert "held the most" in reply.json()["error"]["message"]


def test_of_two_replies_that_do_not_fit_together_the_larger_gets_503(tiny_server):
    # At about 1,500 bytes a token, they come to 18 MB and 12 MB.
    large = ENDLESS | {"logprobs": 20, "n": 3}
    small = large | {"n": 2}
    with tiny_server("--max-buffered-bytes", "20M", "--threads", 1) as server:
        first, second = completion_request(large), completion_request(small)
        with Connection(server, first[:-1]) as loser, Connection(server, second[:-1]) as winner:
            loser.send(first[-1:])
            winner.send(second[-1:])
            assert [loser.read_reply().status, winner.read_reply().status] == [503, 200]
        server.wait_for_log("refused with 503")
        outcomes = {record["n"]: record["outcome"] for record in server.get("/requests")["data"]}
        assert outcomes == {3: "error", 2: "length"}


@pytest.mark.parametrize("echo", [False, True])
def test_a_stream_that_nobody_reads_is_cut_off(tiny_server, echo):
    request = completion_request(ENDLESS | {"stream": True, "logprobs": 20, "echo": echo})
    with tiny_server("--max-unread-bytes", "64K") as server, Connection(server, request):
        wait_until(lambda: server.metrics()("troupe_requests_total", outcome="error"), timeout=120)
        scrape, errors = server.wait_until_idle(), "troupe_request_errors_total"
        assert scrape("troupe_requests_total") == scrape(errors) == 1
        assert scrape(errors, cause="reply") == 1
        assert "--max-unread-bytes" in server.log
        assert "--max-unread-bytes" in server.get("/requests")["data"][0]["error"]


def limit_descriptors(server):
    limit = count_descriptors(server) + 24
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (limit, limit))


def reply_to(server, data):
    with Connection(server, data) as connection:
        return connection.read_reply()


@pytest.mark.parametrize(
    "data",
    [b"", b"POST /v1/comp", completion_request(ENDLESS | {"n": 1})],
    ids=["silent", "half sent", "queued"],
)
def test_probes_and_scrapes_are_answered_when_clients_want_every_descriptor(tiny_server, data):
    flags = "--max-num-seqs", 1, "--threads", 1, "--client-timeout", 600
    with tiny_server(*flags) as server, endless_request(server), ExitStack() as stack:
        limit_descriptors(server)
        for _ in range(64):
            stack.enter_context(Connection(server, data))
        for path in ["/live", "/health"]:
            assert reply_to(server, head(f"GET {path} HTTP/1.1")).status == 200
        scrape = Metrics(reply_to(server, head("GET /metrics HTTP/1.1")).body.decode())
        assert scrape("process_resident_memory_bytes") > 0


def test_clients_past_the_descriptors_get_503_and_those_before_them_their_answers(tiny_server):
    with tiny_server("--max-num-seqs", 1, "--threads", 1) as server, ExitStack() as stack:
        with endless_request(server):
            limit_descriptors(server)
            request = completion_request(REQUEST)
            clients = [stack.enter_context(Connection(server, request)) for _ in range(40)]
            last = clients.pop().read_reply()
        assert (last.status, last.headers["Retry-After"]) == (503, "1")
        assert "ulimit" in last.json()["error"]["message"]
        statuses = [client.read_reply().status for client in clients]
        assert set(statuses) == {200, 503}
        stack.close()
        rejected = server.wait_until_idle()("troupe_requests_rejected_total", reason="queue_full")
        assert rejected == statuses.count(503) + 1
        assert reply_to(server, request).status == 200


def test_idle_connections_give_their_descriptors_to_clients_with_work(tiny_server):
    with tiny_server("--threads", 1, "--client-timeout", 600) as server, ExitStack() as stack:
        limit_descriptors(server)
        for _ in range(64):
            connection = stack.enter_context(Connection(server, completion_request(REQUEST)))
            assert connection.read_reply().status == 200
