"""Seeded random load for the tiny model, and the client's own ledger of what came back."""

import json
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice

from harness import read_events

MAX_MODEL_LEN = 512
# 640 positions: any one choice fits, and two long ones do not.
SMALL_CACHE = (
    *("--num-gpu-blocks-override", 40, "--max-model-len", MAX_MODEL_LEN),
    *("--admission-policy", "optimistic", "--threads", 1),
)


@dataclass
class Call:
    """One completion request, and what its client saw."""

    body: dict
    leave_after: int | None = None  # Events to read before closing the connection.
    status: int | None = None
    tokens: dict = field(default_factory=lambda: defaultdict(int))  # By choice index.
    finish_reasons: dict = field(default_factory=dict)
    stop_strings: int = 0
    usage: dict | None = None
    metrics: dict | None = None
    error: dict | None = None  # The event that ends a stream in which a choice failed.

    @property
    def id(self):
        return f"cmpl-{self.body['request_id']}"

    @property
    def prompt_tokens(self):
        return sum(map(len, self.body["prompt"]))

    @property
    def choice_prompt_lengths(self):
        return [len(prompt) for prompt in self.body["prompt"] for _ in range(self.body["n"])]

    def send(self, server):
        # A stream's status line means that the request was accepted, so even a client that reads
        # no event knows that it counts.
        with server.http.stream("POST", "/v1/completions", json=self.body) as reply:
            self.status = reply.status_code
            if self.status != 200:
                return
            if not self.body["stream"]:
                self._note(json.loads(reply.read()))
                return
            for event in islice(read_events(reply.iter_bytes()), self.leave_after):
                self._note(event)

    def _note(self, part):
        for choice in part.get("choices", []):
            self.tokens[choice["index"]] += len(choice["token_ids"])
            if choice["finish_reason"]:
                self.finish_reasons[choice["index"]] = choice["finish_reason"]
                self.stop_strings += isinstance(choice["stop_reason"], str)
        self.usage, self.metrics = part.get("usage"), part.get("metrics")
        self.error = part.get("error")


class Workload:
    """Draws calls of every kind. Their prompts often begin with one of three prefixes."""

    def __init__(self, random, disconnects=True):
        self._random = random
        self._prefixes = [self._tokens(length) for length in (16, 40, 70)]
        self._kinds = [self._short] * 4 + [self._stopping] * 3 + [self._long, self._too_long]
        self._kinds += [self._abandoned] * (2 if disconnects else 0)

    def run(self, server, repeats, concurrency=8):
        calls = [kind() for kind in self._kinds * repeats]
        self._random.shuffle(calls)
        with ThreadPoolExecutor(concurrency) as pool:
            list(pool.map(lambda call: call.send(server), calls))
        return calls

    def _short(self):
        return Call(self._body(max_tokens=self._random.choice([1, 2, 15, 16, 17, 60])))

    def _stopping(self):
        stop = self._random.sample(["e", "t", " a", "in", "th", "o"], 2)
        return Call(self._body(max_tokens=80, stop=stop, ignore_eos=False))

    def _long(self):
        """Its own choices outgrow the cache, whatever else runs."""
        return Call(self._body(prompt=[self._prompt()], n=3, max_tokens=300))

    def _too_long(self):
        return Call(self._body(prompt=[self._prompt(), self._tokens(MAX_MODEL_LEN + 1)]))

    def _abandoned(self):
        """Far more output than its client stays for."""
        body = self._body(n=24, max_tokens=400, stream=True)
        return Call(body, leave_after=self._random.choice([0, 1, 30, 300]))

    def _body(self, **fields):
        body = {
            "request_id": f"{self._random.getrandbits(64):016x}",
            "seed": self._random.getrandbits(31),
            "prompt": [self._prompt() for _ in range(self._random.choice([1, 1, 2, 3]))],
            "n": self._random.choice([1, 1, 2, 5]),
            "stream": self._random.random() < 0.5,
            "ignore_eos": True,
            "return_token_ids": True,
        } | fields
        return body | ({"stream_options": {"include_usage": True}} if body["stream"] else {})

    def _prompt(self):
        prefix = self._random.choice([[], *self._prefixes])
        return prefix + self._tokens(self._random.randint(1, 40))

    def _tokens(self, count):
        return [self._random.randrange(20, 500) for _ in range(count)]


@contextmanager
def repeating(action, pause=0):
    """Calls `action` again and again on another thread. Yields the growing list of its results."""
    results = []
    done = threading.Event()

    def repeat():
        while not done.wait(pause):
            results.append(action())

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(repeat)
        try:
            yield results
        finally:
            done.set()
            future.result()
