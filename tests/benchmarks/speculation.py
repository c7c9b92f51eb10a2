"""Measures the default speculation against --no-speculation, on a real model.

Run it after tools/test, with build/venv/bin/python. Flags that it does not know go to the servers.
It exits with 1 if a load misses its target.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import ROOT, SMOLLM2, TROUPE, Server

TARGETS = {"edit": 2.5, "json": 1.5, "story": 0.97, "batch": 0.97}
FIELDS = {
    "customer_full_name": "string",
    "customer_date_of_birth": "string",
    "preferred_contact_method": "string",
    "number_of_previous_orders": "integer",
    "is_loyalty_program_member": "boolean",
    "shipping_address_city_name": "string",
    "shipping_address_postal_code": "string",
    "total_lifetime_spend_in_dollars": "integer",
}
SCHEMA = {
    "type": "object",
    "properties": {name: {"type": kind} for name, kind in FIELDS.items()},
    "required": list(FIELDS),
    "additionalProperties": False,
}
STORIES = ["a lighthouse keeper", "a city without cars", "two sisters who run a bakery"]


def paragraphs():
    """Of the manual, with 60 to 130 tokens each."""
    for page in sorted((ROOT / "docs").glob("*.md")):
        for text in page.read_text().split("\n\n"):
            if 250 < len(text) < 450 and text[0].isalpha():
                yield " ".join(text.split())


def flags_of(load, file):
    """With a seed, both servers write the very same tokens."""

    def chats(prompts, count, length, **fields):
        file.write_text("\n".join(prompts))
        sizes = ["--num-prompts", count, "--output-len", length]
        body = json.dumps({"seed": 1, **fields})
        return ["--prompt-file", file, "--chat", *sizes, "--extra-body", body]

    if load == "json":
        shape = {"type": "json_schema", "json_schema": {"name": "customer", "schema": SCHEMA}}
        prompts = ["Make up a customer record as JSON."]
        return [*chats(prompts, 1, 200, temperature=0, response_format=shape), "--no-ignore-eos"]
    if load == "story":
        prompts = [f"Write a long story about {subject}." for subject in STORIES]
        return chats(prompts, 1, 200, temperature=1, top_k=None, top_p=1)
    if load == "batch":
        return chats([f"Explain this simply: {text}" for text in paragraphs()], 32, 64)
    return ["--workload", load]


def measure(load, servers, rounds):
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        flags = [*flags_of(load, Path(folder) / "prompts.txt"), "--rounds", rounds]
        command = [TROUPE, "bench", "serve", *servers, *flags, "--output-json", report]
        subprocess.run([str(word) for word in command], check=True)
        return json.loads(report.read_text())["workloads"][0]["results"][1]["ratio"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMOLLM2)
    parser.add_argument("--loads", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--rounds", type=int, default=3)
    options, flags = parser.parse_known_args()
    with (
        Server(options.model, *flags) as on,
        Server(options.model, *flags, "--no-speculation") as off,
    ):
        servers = [f"on={on.url}", f"off={off.url}"]
        ratios = {load: measure(load, servers, options.rounds) for load in options.loads}
    for load, ratio in ratios.items():
        print(f"{load}: {ratio:.2f} times as fast, for a target of {TARGETS[load]}")
    return 0 if all(ratio >= TARGETS[load] for load, ratio in ratios.items()) else 1


if __name__ == "__main__":
    sys.exit(main())
