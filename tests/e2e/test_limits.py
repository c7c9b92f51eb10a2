"""Input past a limit is refused by the limit's name, at little cost, and harms no other request."""

import json
import resource
from contextlib import ExitStack, contextmanager

import pytest
from harness import Server, wait_until, write_tiny_model
from usage import MIB, cap_memory, count_descriptors, memory_bytes, seconds_outside_model
from wire import ENDLESS, Connection, completion_request, head, post_request

TEXT = "/v1/completions"
CHAT = "/v1/chat/completions"
POST = f"POST {TEXT} HTTP/1.1"
BYSTANDER = {"prompt": "The play", "seed": 1, "max_tokens": 200, "ignore_eos": True}
CONTEXT = 131072
FULL = 16 * MIB - 1000
# The defaults, where the machine has plenty of memory.
ROOMY = ["--max-working-bytes", "1G", "--max-buffered-bytes", "512M", "--threads", 1]


@contextmanager
def unharmed_bystander(server):
    expected = server.complete(**BYSTANDER)["choices"]
    with Connection(server, completion_request(BYSTANDER)) as bystander:
        yield
        assert bystander.read_reply().json()["choices"] == expected
    assert "bad_alloc" not in server.log


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    """Has the default limits, a long context, and room to parse one full body at a time."""
    model = write_tiny_model(tmp_path_factory.mktemp("long"), context=CONTEXT)
    # With a token as long as real ones get, the count of bytes does not give a long text away.
    tokenizer = json.loads((model / "tokenizer.json").read_text())
    tokenizer["added_tokens"][-1]["content"] = "=" * 128
    (model / "tokenizer.json").write_text(json.dumps(tokenizer))
    with Server(model, "--load-format", "dummy", *ROOMY) as server:
        cap_memory(server, 1024 * MIB)
        yield server


def full(path, template, item):
    """A request whose body is as long as a body may be: `item` is repeated in place of the star."""
    return lambda: post_request(path, template.replace(b"*", item * (FULL // len(item))))


def text(**fields):
    return lambda: completion_request({"prompt": "a"} | fields)


def chat(**fields):
    return lambda: post_request(CHAT, json.dumps(fields).encode())


def chat_echo(content):
    messages = [{"role": "assistant", "content": content}]
    return chat(messages=messages, truncate_prompt_tokens=1, echo=True, n=1024)


def nested(depth, wrap, value):
    for _ in range(depth):
        value = wrap(value)
    return value


REFERENCES = {f"d{i}": {"$ref": f"#/$defs/d{i + 1}"} for i in range(10_000)} | {"d10000": {}}
MESSAGE = b'{"role":"user","content":"Name three rivers, and say which is the longest."}'
CHUNK = b"100000\r\n" + b" " * MIB + b"\r\n"

PAST_A_LIMIT = {
    "body": (lambda: head(POST, f"Content-Length: {2**40}"), 413, "--max-body-bytes"),
    "chunked body": (
        lambda: head(POST, "Transfer-Encoding: chunked") + CHUNK * 64,
        413,
        "--max-body-bytes",
    ),
    "headers": (lambda: head(POST, *["X: y"] * 1_000_000), 431, "--max-header-bytes"),
    "nested JSON": (full(TEXT, b'{"x":*', b"["), 400, "--max-nesting"),
    "nested schema": (
        text(guided_json=json.dumps(nested(65, lambda inner: {"items": inner}, {}))),
        400,
        "--max-nesting",
    ),
    "nested references": (
        text(guided_json={"$ref": "#/$defs/d0", "$defs": REFERENCES}),
        400,
        "--max-nesting",
    ),
    "nested pattern": (text(guided_regex="(" * 100_000), 400, "--max-nesting"),
    "nested template variable": (
        chat(messages=[], chat_template_kwargs=nested(65, lambda inner: {"x": inner}, {})),
        400,
        "--max-nesting",
    ),
    "n": (text(n=2**31 - 1), 400, "--max-choices"),
    "prompts": (full(TEXT, b'{"prompt":[*"a"]}', b'"a",'), 400, "--max-choices"),
    "prompts times n": (text(prompt=["a"] * 257, n=32), 400, "--max-choices"),
    "stop strings": (full(TEXT, b'{"prompt":"a","stop":[*"a"]}', b'"a",'), 400, "--max-stop-str"),
    "stop string": (full(TEXT, b'{"prompt":"a","stop":"*"}', b"a"), 400, "--max-stop-string-b"),
    "logit biases": (
        text(logit_bias=dict.fromkeys(range(1_000_000), 1)),
        400,
        "--max-logit-biases",
    ),
    # These are counted before they are read, so the wrong type goes unnoticed.
    "unread logit biases": (text(logit_bias=dict.fromkeys(range(1025), "a")), 400, "--max-logit-b"),
    "unread stop token ids": (text(stop_token_ids=["a"] * 1025), 400, "--max-stop-token-ids"),
    "stop token ids": (
        full(TEXT, b'{"prompt":"a","stop_token_ids":[*5]}', b"5,"),
        400,
        "--max-stop-token-ids",
    ),
    "alternatives": (text(logprobs=2**31 - 1), 400, "--max-logprobs"),
    "prompt logprobs": (
        text(prompt=[5] * 1000, n=128, echo=True, logprobs=20),
        400,
        "--max-prompt-logprobs",
    ),
    "token ids": (full(TEXT, b'{"prompt":[*5]}', b"5,"), 400, "--max-model-len"),
    "text": (full(TEXT, b'{"prompt":"*"}', b"ab "), 400, "--max-model-len"),
    "one word": (full(TEXT, b'{"prompt":"*"}', b"the"), 400, "--max-model-len"),
    "wide characters": (full(TEXT, b'{"prompt":"*"}', "水".encode()), 400, "--max-model-len"),
    "messages": (full(CHAT, b'{"messages":[*%s]}' % MESSAGE, MESSAGE + b","), 400, "--max-model-l"),
    "output": (text(max_tokens=CONTEXT + 1), 400, "--max-model-len"),
    "echo times n": (text(prompt="ab " * 200_000, n=1024, echo=True), 400, "--max-buffered-bytes"),
    "token ids times n": (
        text(prompt=[5] * 100_000, n=1024, return_token_ids=True, stream=True),
        400,
        "--max-buffered-bytes",
    ),
    "escaped echo times n": (
        text(prompt="\x01" * 100_000, n=1024, echo=True),
        400,
        "--max-buffered-bytes",
    ),
    "escaped chat echo times n": (chat_echo("\x01" * 100_000), 400, "--max-buffered-bytes"),
    "chat echo times n": (chat_echo("a" * MIB), 400, "--max-buffered-bytes"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_refusal_names_the_limit_and_takes_under_a_second_of_cpu(capped, name):
    make, status, flag = PAST_A_LIMIT[name]
    data = make()

    def seconds_to_refuse():
        with unharmed_bystander(capped):
            before = seconds_outside_model(capped)
            with Connection(capped, data) as connection:
                reply = connection.read_reply()
            seconds = seconds_outside_model(capped) - before
        assert reply.status == status, reply.body[:500]
        assert flag in reply.json()["error"]["message"]
        print(f"{name}: {seconds:.3f} s")
        return seconds

    # A busy machine adds even to CPU time, and never takes from it.
    assert any(seconds_to_refuse() < 1 for _ in range(5))


def test_a_text_of_long_tokens_that_fits_is_not_refused_for_its_bytes(capped):
    reply = capped.complete(prompt="水" + "=" * 128 * 10_000, max_tokens=1)
    assert (
        reply["usage"]["prompt_tokens"] == capped.post("/tokenize", prompt="水")["count"] + 10_000
    )


def test_the_spellings_of_a_full_body_take_little_more_memory_than_their_text(tiny_server):
    with tiny_server(*ROOMY) as server:
        one = server.post("/tokenize", prompt="1", return_token_strs=True)
        cap_memory(server, 512 * MIB)
        reply = server.http.post(
            "/tokenize", json={"prompt": "1" * FULL, "return_token_strs": True}
        )
    assert reply.status_code == 200
    assert reply.content.count(b"%d," % one["tokens"][0]) >= FULL - 1
    assert reply.content.endswith(b'"token_strs":[' + b'"1",' * (FULL - 1) + b'"1"]}')


def test_a_full_body_of_empty_parts_takes_no_more_memory_than_parsing_it(tiny_server):
    def tokens_and_peak(template):
        with tiny_server(*ROOMY) as server:
            with Connection(server, full("/tokenize", template, b'"",')()) as connection:
                tokens = connection.read_reply().json()["tokens"]
            return tokens, memory_bytes(server, "VmHWM")

    expected, unread = tokens_and_peak(b'{"messages":[{"role":"user","content":""}],"x":[*""]}')
    tokens, peak = tokens_and_peak(b'{"messages":[{"role":"user","content":[*""]}]}')
    assert tokens == expected
    assert peak < unread + FULL // 2


@pytest.mark.parametrize(
    ("path", "fields"), [("/tokenize", {}), (TEXT, {"truncate_prompt_tokens": 1})]
)
def test_a_prompt_that_memory_cannot_hold_fails_alone(tiny_server, path, fields):
    body = {"prompt": "the" * (16_000_000 // 3)} | fields
    with tiny_server(*ROOMY) as server:
        expected = server.complete(**BYSTANDER)["choices"]
        cap_memory(server, 256 * MIB)
        reply = server.http.post(path, json=body)
        assert reply.status_code == 503
        assert "not enough memory" in reply.json()["error"]["message"]
        server.wait_for_log("cannot prepare a request: out of memory")
        assert server.complete(**BYSTANDER)["choices"] == expected
        # One over 64 KiB goes to the preparer that failed.
        one = server.post("/tokenize", prompt="1")["count"]
        assert server.post("/tokenize", prompt="1" * 100_000)["count"] == one + 99_999


def test_full_bodies_that_come_together_fit_the_memory_of_one(capped):
    data = PAST_A_LIMIT["token ids"][0]()
    with unharmed_bystander(capped), ExitStack() as stack:
        connections = [stack.enter_context(Connection(capped, data[:-1])) for _ in range(4)]
        for connection in connections:
            connection.send(data[-1:])
        assert [connection.read_reply().status for connection in connections] == [400] * 4


@pytest.fixture(scope="module")
def small_budget(tiny_server):
    with tiny_server("--max-buffered-bytes", "8M", "--threads", 1) as server:
        cap_memory(server, 128 * MIB)
        yield server


def assert_has_no_room(reply):
    assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
    assert "8388608 (--max-buffered-bytes)" in reply.json()["error"]["message"]


def has_room_for(server, num_bytes):
    data = head(POST, f"Content-Length: {num_bytes}", "Expect: 100-continue")
    with Connection(server, data) as connection:
        return connection.read_head().status == 100


@pytest.mark.parametrize("is_chunked", [False, True])
def test_bodies_share_one_budget_that_small_requests_pass(small_budget, is_chunked):
    body = b'{"prompt": "a"}'.ljust(4 * MIB)
    whole = post_request(TEXT, body)
    chunked = head(POST, "Transfer-Encoding: chunked") + b"400000\r\n" + body + b"\r\n0\r\n\r\n"
    wait_until(lambda: has_room_for(small_budget, 8 * MIB))
    with ExitStack() as stack:
        taken = [stack.enter_context(Connection(small_budget, whole[:-1])) for _ in range(2)]
        with unharmed_bystander(small_budget):
            for _ in range(64):  # Twice the cap on memory.
                data = (chunked if is_chunked else whole)[:-1]
                assert_has_no_room(stack.enter_context(Connection(small_budget, data)).read_reply())
        taken[0].send(whole[-1:])
        assert taken[0].read_reply().status == 200
        taken[1].close()
        wait_until(lambda: has_room_for(small_budget, 8 * MIB))


def test_a_body_that_could_never_fit_the_budget_is_not_worth_a_retry(small_budget):
    with Connection(small_budget, head(POST, f"Content-Length: {8 * MIB + 1}")) as connection:
        reply = connection.read_reply()
    assert reply.status == 413
    assert "--max-buffered-bytes" in reply.json()["error"]["message"]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (TEXT, {"prompt": "a" * 1000, "n": 100, "echo": True, "max_tokens": 1}),
        (TEXT, {"prompt": "a", "stop": ["a" * 1000] * 4}),
        ("/tokenize", {"prompt": "a " * 10_000}),
        ("/detokenize", {"tokens": [0] * 10_000}),
    ],
    ids=["echo", "stop strings", "tokenize", "detokenize"],
)
def test_a_small_body_that_asks_for_much_needs_room_too(small_budget, path, body):
    wait_until(lambda: has_room_for(small_budget, 8 * MIB))
    data = post_request(path, json.dumps(body).encode())
    hog = head(POST, f"Content-Length: {8 * MIB}", "Expect: 100-continue")
    with Connection(small_budget, hog) as holder:
        assert holder.read_head().status == 100
        with Connection(small_budget, data) as connection:
            assert_has_no_room(connection.read_reply())
    wait_until(lambda: small_budget.http.post(path, json=body).status_code == 200)


def test_a_reply_that_outgrows_the_budget_is_ended_unless_it_is_streamed(small_budget):
    body = ENDLESS | {"n": 8, "max_tokens": 1000, "logprobs": 20}
    before = small_budget.wait_until_idle()("troupe_requests_total", outcome="error")
    with unharmed_bystander(small_budget):
        reply = small_budget.http.post(TEXT, json=body)
    assert reply.status_code == 400
    assert "not streamed" in reply.json()["error"]["message"]
    assert "--max-buffered-bytes" in reply.json()["error"]["message"]
    assert small_budget.wait_until_idle()("troupe_requests_total", outcome="error") == before + 1
    [record] = [each for each in small_budget.get("/requests")["data"] if each["error"]]
    assert record["error"] == reply.json()["error"]["message"]
    assert sum(1 for _ in small_budget.stream(TEXT, **body)) == 8 * 1000


def test_out_of_descriptors_clients_wait_their_turn(tiny_server):
    request = completion_request(BYSTANDER | {"max_tokens": 2})
    with tiny_server("--threads", 1) as server, ExitStack() as stack:
        limit = count_descriptors(server) + 8
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (limit, limit))
        with unharmed_bystander(server):
            connections = [stack.enter_context(Connection(server, request)) for _ in range(32)]
            server.wait_for_log("cannot accept a connection: Too many open files")
            assert server.metrics()("process_max_fds") == limit
        for connection in connections:
            assert connection.read_reply().status == 200
            connection.close()
