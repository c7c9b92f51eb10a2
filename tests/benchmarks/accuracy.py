"""Checks the server's times against a client's stopwatch, and how fast /metrics answers under load.

    python tests/benchmarks/accuracy.py
    python tests/benchmarks/accuracy.py --requests 8 --batch 4    # a quick look
    python tests/benchmarks/accuracy.py --requests 0 --open-metrics    # only Prometheus's scrapes

Prints the figures, and exits with 1 if one misses its target. Run it on an idle machine.
"""

import argparse
import asyncio
import json
import math
import random
import statistics
import sys
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import SMOLLM2, Server

TOLERANCE_MS = 5
TOLERANCE_SHARE = 0.05
SCRAPE_INTERVAL_S = 0.05
SCRAPE_P99_MS = 10
OPEN_METRICS_HEADERS = "Accept: application/openmetrics-text\r\nAccept-Encoding: gzip\r\n"
HISTOGRAMS = {
    "arrival_to_first_token_ms": (
        "vllm:time_to_first_token_seconds",
        "troupe_request_time_to_first_token_seconds",
    ),
    "e2e_time_ms": ("vllm:e2e_request_latency_seconds", "troupe_request_e2e_seconds"),
}


def now_ms():
    return time.perf_counter() * 1000


class Connection:
    """Just enough HTTP/1.1. The client shares cores with the server, so it has to be light."""

    def __init__(self, reader, writer):
        self._reader, self._writer = reader, writer

    async def scrape(self, headers):
        """Milliseconds from asking for /metrics to having its last byte."""
        start = self._send("GET /metrics", headers=headers)
        head = await self._read_head()
        await self._reader.readexactly(int(head.split(b"content-length:")[1].split(b"\r")[0]))
        return now_ms() - start

    async def stream(self, body):
        """Each chunk of the reply, with the milliseconds from sending to its arrival."""
        start = self._send("POST /v1/completions", json.dumps(body).encode())
        await self._read_head()
        chunks = []
        while size := int(await self._reader.readline(), 16):
            chunk = await self._reader.readexactly(size + 2)
            chunks.append((now_ms() - start, chunk[:-2]))
        await self._reader.readline()
        return chunks

    def _send(self, line, body=b"", headers=""):
        head = f"{line} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        message = f"{head}{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body
        start = now_ms()
        self._writer.write(message)
        return start

    async def _read_head(self):
        head = await self._reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200"), head
        return head.lower()


@asynccontextmanager
async def connect(server):
    address = urlsplit(server.url)
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    try:
        yield Connection(reader, writer)
    finally:
        writer.close()


@dataclass
class Load:
    requests: int
    concurrency: int
    prompt_tokens: int
    output_tokens: int

    async def run(self, server):
        """Returns (the stopwatch, the server's metrics) for each request."""
        bodies = iter([self._body() for _ in range(self.requests)])

        async def client():
            async with connect(server) as connection:
                return [await connection.stream(body) for body in bodies]

        clients = await asyncio.gather(*(client() for _ in range(self.concurrency)))
        return [self._read(chunks) for replies in clients for chunks in replies]

    def _body(self):
        return {
            "prompt": [random.randrange(100, 40_000) for _ in range(self.prompt_tokens)],
            "max_tokens": self.output_tokens,
            "ignore_eos": True,
            "temperature": 0.8,
            "top_k": 40,
            "top_p": 0.95,
            "stream": True,
        }

    def _read(self, chunks):
        *_, last_event, done, _ = b"".join(chunk for _, chunk in chunks).split(b"\n\n")
        assert done == b"data: [DONE]", done
        metrics = json.loads(last_event.removeprefix(b"data: "))["metrics"]
        assert (metrics["output_tokens"], metrics["cached_tokens"]) == (self.output_tokens, 0)
        stopwatch = {"arrival_to_first_token_ms": chunks[0][0], "e2e_time_ms": chunks[-1][0]}
        return stopwatch, metrics


def report(name, client_ms, server_ms, error_ms):
    allowed_ms = max(TOLERANCE_MS, TOLERANCE_SHARE * client_ms)
    passed = error_ms <= allowed_ms
    figures = "".join(f"{value:10.2f}" for value in (client_ms, server_ms, error_ms, allowed_ms))
    print(f"  {name:<50}{figures}  {'ok' if passed else 'MISS'}")
    return passed


def check_times(server, load):
    before = server.wait_until_idle()
    timings = asyncio.run(load.run(server))
    after = server.wait_until_idle()
    title = f"{load.requests} requests at concurrency {load.concurrency}, in ms"
    print(f"{title:<52}{'client':>10}{'server':>10}{'error':>10}{'allowed':>10}")
    passed = True
    for field, histograms in HISTOGRAMS.items():
        seen = [stopwatch[field] for stopwatch, _ in timings]
        told = [metrics[field] for _, metrics in timings]
        # Paired, so that errors of opposite sign cannot cancel.
        errors = [abs(left - right) for left, right in zip(seen, told, strict=True)]
        passed &= report(f"median {field}", *map(statistics.median, (seen, told, errors)))
        for name in histograms:
            total, count = (after(name + end) - before(name + end) for end in ("_sum", "_count"))
            assert count == load.requests, f"{name} has {count} samples"
            client_ms, server_ms = statistics.mean(seen), 1000 * total / count
            passed &= report(f"mean {name}", client_ms, server_ms, abs(client_ms - server_ms))
    return passed


async def scrape_during(server, load, headers):
    async with connect(server) as connection:
        running = asyncio.create_task(load.run(server))
        times = []
        while not running.done():
            times.append(await connection.scrape(headers))
            await asyncio.sleep(max(0, SCRAPE_INTERVAL_S - times[-1] / 1000))
        await running
    return sorted(times)


def check_scrapes(server, load, headers):
    times = asyncio.run(scrape_during(server, load, headers))
    p99 = times[math.ceil(0.99 * len(times)) - 1]
    passed = p99 < SCRAPE_P99_MS
    print(f"/metrics under {load.concurrency} streams, {len(times)} scrapes, in ms")
    print(
        f"  median {statistics.median(times):.2f}, p99 {p99:.2f}, max {times[-1]:.2f};"
        f" p99 must be under {SCRAPE_P99_MS}  {'ok' if passed else 'MISS'}"
    )
    return passed


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--requests", type=int, default=50, help="timed at each concurrency")
    parser.add_argument("--batch", type=int, default=32, help="streams that run while scraping")
    parser.add_argument(
        "--open-metrics", action="store_true", help="scrape with exemplars and gzip"
    )
    options = parser.parse_args()
    headers = OPEN_METRICS_HEADERS if options.open_metrics else ""
    concurrencies = (1, 8) if options.requests else ()
    with Server(SMOLLM2) as server:
        asyncio.run(Load(2, 1, 32, 16).run(server))  # Warms the server up.
        passed = [
            check_times(server, Load(options.requests, each, 32, 16)) for each in concurrencies
        ]
        passed.append(check_scrapes(server, Load(options.batch, options.batch, 128, 128), headers))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
