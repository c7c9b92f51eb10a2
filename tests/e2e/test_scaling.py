"""Outside the model, ten times the input costs about ten times the CPU, and not a hundred."""

from contextlib import ExitStack

import pytest
from harness import Server, write_tiny_model
from usage import allow_many_connections, seconds_outside_model
from wire import Connection, completion_request

SENTENCE = "The longest river is the Nile, at 6,650 km. "
SHORT = {"prompt": [10, 11, 12], "max_tokens": 8, "ignore_eos": True}
# The model's own cost grows with the square of a prompt, so these spare it the longest ones.
TRUNCATED = {"truncate_prompt_tokens": 16, "max_tokens": 1}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    allow_many_connections()
    model = write_tiny_model(tmp_path_factory.mktemp("long"), context=16384)
    with Server(model, "--load-format", "dummy", "--threads", 1) as server:
        yield server


def text(server, size):
    server.complete(prompt=SENTENCE * size, **TRUNCATED)


def one_word(server, size):
    server.complete(prompt="the" * size, **TRUNCATED)


def scored_prompt(server, size):
    server.complete(prompt=[10] * size, echo=True, logprobs=2, max_tokens=1)


def messages(server, size):
    turns = [{"role": "user", "content": SENTENCE}] * size
    server.post("/v1/chat/completions", messages=turns, **TRUNCATED)


def prompts(server, size):
    server.complete(**SHORT | {"prompt": [f"{index} {SENTENCE}" for index in range(size)]})


def choices(server, size):
    server.complete(**SHORT, n=size, logprobs=2, stop=["never"])


def streamed_choices(server, size):
    with Connection(server, completion_request(SHORT | {"n": size, "stream": True})) as connection:
        assert len(connection.read_reply().events()) == size * 8


def output(server, size):
    server.complete(**SHORT | {"max_tokens": size}, logprobs=2, stop=["never"])


def queue(server, size):
    """Requests come far faster than they are served, and every other one is cancelled."""
    request = completion_request(SHORT | {"n": 4})
    with ExitStack() as stack:
        waiting = [stack.enter_context(Connection(server, request[:-1])) for _ in range(size)]
        for connection in waiting:
            connection.send(request[-1:])
        for connection in waiting[::-2]:
            connection.close()
        assert {connection.read_reply().status for connection in waiting[::2]} == {200}
    server.wait_until_idle()


@pytest.mark.parametrize(
    ("work", "size"),
    [
        (text, 1000),
        (one_word, 10_000),
        (scored_prompt, 800),
        (messages, 1000),
        (prompts, 100),
        (choices, 100),
        (streamed_choices, 100),
        (output, 300),
        (queue, 400),
    ],
)
def test_ten_times_the_input_costs_under_thirty_times_the_cpu(server, work, size):
    def seconds(size):
        before = seconds_outside_model(server)
        work(server, size)
        return seconds_outside_model(server) - before

    # A busy machine only adds to a cost, so the least of a few is the truest.
    small = min(seconds(size) for _ in range(3))
    large = min(seconds(10 * size) for _ in range(2))
    print(f"{work.__name__}: {small:.4f} s for {size}, and {large / small:.1f} times that")
    assert large < 30 * small
