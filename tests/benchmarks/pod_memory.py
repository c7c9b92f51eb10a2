"""Plays each kind of request that takes much memory against the flags of the example pod.

It plays them singly and then together, with the KV cache filled first and another client asking
throughout, and prints the peak resident memory. It exits with 1 if that passes the pod's limit.
Run it after tools/test, with build/venv/bin/python. Flags that it does not know go to the server.
"""

import random
import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import yaml

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import ROOT, Server
from heavy_requests import (
    CHAT,
    KINDS,
    answer_to,
    answers_to,
    bystander,
    heavy_request,
    take_peak_bytes,
)
from usage import MIB
from wire import Connection, completion_request, head, post_request

SIZES = [16 * MIB, 4 * MIB, MIB, MIB // 4]
LONG_TOKENS = 8000
SPARE_CONNECTIONS = 160  # For two rounds, since one may still be closing.


def read_pod():
    deployment, _ = yaml.safe_load_all((ROOT / "tools/packaging/kubernetes.yaml").read_text())
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    model, *args = container["args"]
    limits = container["resources"]["limits"]
    flags = dict(arg.split("=") for arg in args)
    flags |= {"--host": "127.0.0.1", "--port": "0", "--threads": limits["cpu"]}
    return model, flags, int(limits["memory"].removesuffix("Gi")) << 30


def scored_prompt():
    """Fills half of the KV cache, and asks for the largest reply that one choice can have."""
    prompt = random.choices(range(100, 40_000), k=LONG_TOKENS)
    body = {"prompt": prompt, "max_tokens": 1, "n": 2, "echo": True}
    return completion_request(body | {"logprobs": 20, "prompt_logprobs": 20})


def many_logprobs():
    body = '"messages":[{"role":"user","content":"Hi"}],"logprobs":true,"top_logprobs":20'
    return post_request(CHAT, b'{%s,"n":64,"max_tokens":16,"ignore_eos":true}' % body.encode())


def long_echo():
    """A prompt of about 500 tokens, each of which is long."""
    return completion_request({"prompt": "=" * 32_000, "n": 256, "echo": True, "max_tokens": 0})


def unfinished_request():
    """As much as a connection can hold without counting against the buffers."""
    fields = [f"X-{number:04}: {'a' * 53}" for number in range(250)]  # Nearly 16 KiB.
    return head(f"POST {CHAT} HTTP/1.1", "Content-Length: 65536", *fields) + b" " * 65535


def play_together(server, max_connections):
    requests = [heavy_request(kind, size) for size in SIZES[::-1] for kind in KINDS]
    with ExitStack() as stack:
        for _ in range(max_connections - SPARE_CONNECTIONS):
            stack.enter_context(Connection(server, unfinished_request()))
        for unread in [many_logprobs()] * 2 + [long_echo()] * 2:
            stack.enter_context(Connection(server, unread))
        # Several rounds, since most of the first find the buffers full.
        return [
            answer
            for _ in range(4)
            for answer in answers_to(server, random.sample(requests, len(requests)))
        ]


def main():
    random.seed(0)
    model, flags, limit = read_pod()
    peaks = []

    def report(name, answers):
        peaks.append(take_peak_bytes(server))
        statuses = sorted(Counter(status for status, _ in answers).items())
        summary = ", ".join(f"{count} x {status}" for status, count in statuses)
        print(f"{name:22} {peaks[-1] / MIB:5.0f} MiB   {summary}", flush=True)

    start = time.monotonic()
    words = [word for flag in flags.items() for word in flag]
    with Server(model, *words, *sys.argv[1:]) as server, bystander(server, pause=0.5) as served:
        report("start", [])
        report("scored prompts", [answer_to(server, scored_prompt()) for _ in range(2)])
        report("n x logprobs", answers_to(server, [many_logprobs()] * 2))
        report("n x echo", answers_to(server, [long_echo()] * 4))
        for kind in KINDS:
            report(kind, [answer_to(server, heavy_request(kind, size)) for size in SIZES])
        report("18 x one word", answers_to(server, [heavy_request("one word", SIZES[0])] * 18))
        report("together", play_together(server, int(flags["--max-connections"])))
    print(f"the other client got {len(served)} right answers in {time.monotonic() - start:.0f} s")
    print(f"the peak is {max(peaks) / MIB:.0f} MiB, and the limit {limit / MIB:.0f} MiB")
    return 0 if max(peaks) < limit else 1


if __name__ == "__main__":
    sys.exit(main())
