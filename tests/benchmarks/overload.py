"""A drill: offers a server twice what it can do, with clients that give up and never try again.

While the clients keep their time-out to themselves, a real Prometheus must fire the shipped alert
on wasted work, and the dashboard must name the waste. Once they state it, the server must deliver
most of its capacity. It takes about four minutes, and exits with 1 if any of these fails.

Run it after tools/test, with build/venv/bin/python. Flags that it does not know go to the server.
"""

import argparse
import asyncio
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import asynccontextmanager
from pathlib import Path

import openai

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from browser import Browser
from harness import SMOLLM2, Server
from prometheus_server import prometheus_scraping

ALERT = "TroupeWastingWork"
ALERT_LIMIT_S = 300
LEAST_SHARE = 0.8
KEYS = ["drill-1", "drill-2"]
# Each request's lengths are drawn from half of these to one and a half times them.
PROMPT_TOKENS = 64
OUTPUT_TOKENS = 32
CAPACITY_CLIENTS = 32


class Clients:
    """The OpenAI SDK under two keys, of which the first sends three requests in four."""

    def __init__(self, server, timeout, states_timeout):
        url = f"{server.url}/v1"
        self.sdks = [
            openai.AsyncOpenAI(base_url=url, api_key=key, max_retries=0, timeout=timeout)
            for key in KEYS
        ]
        self.model = server.model
        self.headers = {} if states_timeout else {"x-stainless-read-timeout": openai.Omit()}
        self.ends = Counter()
        self.output_tokens = 0

    async def ask(self):
        def about(mean):
            return random.randint(mean // 2, mean * 3 // 2)

        [sdk] = random.choices(self.sdks, weights=[3, 1])
        try:
            reply = await sdk.completions.create(
                model=self.model,
                prompt=random.choices(range(100, 500), k=about(PROMPT_TOKENS)),
                max_tokens=about(OUTPUT_TOKENS),
                extra_body={"ignore_eos": True},
                extra_headers=self.headers,
            )
        except openai.APITimeoutError:
            self.ends["gave up"] += 1
        except openai.InternalServerError as error:
            self.ends[f"got {error.status_code}"] += 1
        else:
            self.ends["were served"] += 1
            self.output_tokens += reply.usage.completion_tokens

    async def ask_until(self, is_over):
        while not is_over():
            await self.ask()

    async def arrive(self, rate):
        due = time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            while True:
                due += random.expovariate(rate)
                await asyncio.sleep(due - time.monotonic())
                tasks.create_task(self.ask())

    def __str__(self):
        return ", ".join(f"{count} {end}" for end, count in self.ends.most_common())


@asynccontextmanager
async def arriving(server, clients, rate):
    """Requests arrive beside the block. Then every client leaves, and the server rests."""
    running = asyncio.create_task(clients.arrive(rate))
    try:
        yield
    finally:
        running.cancel()
        await asyncio.wait([running])
    if not running.cancelled():
        running.result()
    server.wait_until_idle()


async def rate_of(count, settling_s, seconds):
    await asyncio.sleep(settling_s)
    before, start = count(), time.monotonic()
    await asyncio.sleep(seconds)
    return (count() - before) / (time.monotonic() - start)


async def measure_capacity(server, options):
    """Output tokens a second, by the server's count: replies come in lumps, and none is lost."""
    clients = Clients(server, timeout=None, states_timeout=False)
    measuring = asyncio.create_task(
        rate_of(
            lambda: server.metrics()("vllm:generation_tokens_total"),
            options.timeout,
            2 * options.timeout,
        )
    )
    # Each waits for its last reply, since an abort here would count towards the alert.
    await asyncio.gather(*(clients.ask_until(measuring.done) for _ in range(CAPACITY_CLIENTS)))
    return measuring.result()


def read_dashboard(server, picture):
    """The notices that someone who opens the page now would read."""
    browser = Browser()
    try:
        browser.resize(1440, 1220)
        browser.driver.get(f"{server.url}/dashboard")
        browser.wait_for_text("#status", "Locked")
        browser.press(KEYS[0], "\n")
        browser.wait_for_text("#status", "Live")
        if picture:
            browser.click("#e2e .peak")
            browser.park_pointer()
            browser.wait_for_text("#chosen-id", browser.map("#e2e dd a", "node.title")[0])
            browser.driver.save_screenshot(picture)
        return browser.texts(".notice")
    finally:
        browser.driver.quit()


async def drill_silent_clients(server, prometheus, rate, options):
    clients = Clients(server, options.timeout, states_timeout=False)
    start, alerts = time.monotonic(), {}
    async with arriving(server, clients, rate):
        while ALERT not in alerts and time.monotonic() - start < ALERT_LIMIT_S:
            await asyncio.sleep(1)
            alerts = {
                alert["labels"]["alertname"]: alert["annotations"]["summary"]
                for alert in prometheus.get("alerts")["alerts"]
                if alert["state"] == "firing"
            }
        seconds = time.monotonic() - start
        notices = await asyncio.to_thread(read_dashboard, server, options.picture)
    print(f"Clients that do not state their time-out: {clients}")
    print(f"  After {seconds:.0f} s, firing: {alerts or 'nothing'}")
    print("  The dashboard says:", *notices, sep="\n    ", flush=True)
    return ALERT in alerts and any("nobody received" in notice for notice in notices)


async def drill_frank_clients(server, rate, capacity, options):
    clients = Clients(server, options.timeout, states_timeout=True)
    async with arriving(server, clients, rate):
        delivered = await rate_of(
            lambda: clients.output_tokens, 1.5 * options.timeout, 6 * options.timeout
        )
    print(f"Clients that state it: {clients}")
    print(f"  {delivered:.0f} output tokens/s reached them, {delivered / capacity:.0%} of capacity")
    return delivered >= LEAST_SHARE * capacity


async def drill(server, prometheus, options):
    capacity = await measure_capacity(server, options)
    rate = 2 * capacity / OUTPUT_TOKENS
    print(f"Capacity: {capacity:.0f} output tokens/s. Offering {rate:.1f} requests/s.", flush=True)
    verdicts = []
    if options.only != "stated":
        verdicts.append(await drill_silent_clients(server, prometheus, rate, options))
    if options.only != "unstated":
        verdicts.append(await drill_frank_clients(server, rate, capacity, options))
    return all(verdicts)


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--model", default=SMOLLM2)
    parser.add_argument("--timeout", type=float, default=10, help="the clients', in seconds")
    parser.add_argument("--only", choices=["unstated", "stated"], help="run one of the two phases")
    parser.add_argument("--picture", help="save the dashboard here, as PNG, once the alert fires")
    options, flags = parser.parse_known_args()
    with (
        Server(options.model, "--api-key", *KEYS, *flags) as server,
        tempfile.TemporaryDirectory() as folder,
        prometheus_scraping(server, Path(folder), is_hurried=False) as prometheus,
    ):
        return 0 if asyncio.run(drill(server, prometheus, options)) else 1


if __name__ == "__main__":
    sys.exit(main())
