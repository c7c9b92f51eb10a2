"""Measures SmolLM2's resident memory after load, its idle CPU, and its start to first token.

Run it after tools/test, with build/venv/bin/python. Flags that it does not know go to the server.
"""

import argparse
import http.client
import json
import statistics
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from huggingface_hub import hf_hub_download

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import SMOLLM2, TROUPE, Server
from usage import memory_bytes

MB = 1e6
MEMORY_ALLOWANCE_BYTES = 150 * MB
IDLE_SECONDS = 3
STARTS = 3


def size_of(dtype):
    return 4 if dtype in {"float", "float32"} else 2


def model_sizes():
    """The numbers in the weights of a Llama with tied embeddings, and in one token's KV."""
    config = json.loads(Path(hf_hub_download(SMOLLM2, "config.json")).read_text())
    width, layers = config["hidden_size"], config["num_hidden_layers"]
    kv_width = width // config["num_attention_heads"] * config["num_key_value_heads"]
    # A layer has Q and the output projection, K and V, and the gate, up and down matrices.
    layer = width * (2 * width + 2 * kv_width + 3 * config["intermediate_size"])
    return layers * layer + config["vocab_size"] * width, layers * 2 * kv_width


def report_memory(server, weight_size):
    scrape = server.wait_until_idle()
    cache = next(each.labels for each in scrape.samples if each.name == "vllm:cache_config_info")
    blocks = scrape("troupe_kv_blocks", state="used") + scrape("troupe_kv_blocks", state="cached")
    weights, kv_per_token = model_sizes()
    weight_bytes = weights * weight_size
    kv_bytes = blocks * int(cache["block_size"]) * kv_per_token * size_of(cache["cache_dtype"])
    resident, peak = memory_bytes(server, "VmRSS"), memory_bytes(server, "VmHWM")
    bound = weight_bytes + kv_bytes + MEMORY_ALLOWANCE_BYTES
    print(f"memory   {resident / MB:.0f} MB resident, {peak / MB:.0f} MB at the peak")
    print(
        f"{'':9}the peak is {'within' if peak <= bound else 'OVER'} the bound of "
        f"{bound / MB:.0f} MB: {weight_bytes / MB:.0f} of weights + "
        f"{kv_bytes / MB:.0f} of used and cached KV + {MEMORY_ALLOWANCE_BYTES / MB:.0f}"
    )


def report_idle(server):
    before = server.wait_until_idle()("process_cpu_seconds_total")
    time.sleep(IDLE_SECONDS)
    used = server.metrics()("process_cpu_seconds_total") - before
    print(f"idle     {used / IDLE_SECONDS:.2%} of a core over {IDLE_SECONDS} s, with one scrape")


def time_to_first_token(flags):
    """Uses the standard library's client, since the others take long to set up."""
    start = time.perf_counter()
    with closing(Server(SMOLLM2, *flags)) as server:
        server.wait_for_log("ready; try")
        address = server.url.removeprefix("http://")
        with closing(http.client.HTTPConnection(address, timeout=60)) as client:
            body = json.dumps({"prompt": "Hello", "max_tokens": 1})
            client.request("POST", "/v1/completions", body, {"Content-Type": "application/json"})
            reply = client.getresponse()
            assert reply.status == 200, reply.read()
        return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--workload", default="single,prefill,batch,parallel", help="the load")
    parser.add_argument("--dtype", default="auto", help="for the server and the bound")
    parser.add_argument("--quantization", choices=["int8"], help="the same")
    options, flags = parser.parse_known_args()
    flags += ["--dtype", options.dtype]
    if options.quantization:
        flags += ["--quantization", options.quantization]
    with Server(SMOLLM2, *flags) as server:
        load = ["bench", "serve", server.url, "--workload", options.workload, "--rounds", "1"]
        subprocess.run([TROUPE, *load], stdout=subprocess.DEVNULL, check=True)
        report_memory(server, 1 if options.quantization else size_of(options.dtype))
        report_idle(server)
    seconds = statistics.median(time_to_first_token(flags) for _ in range(STARTS))
    print(f"start    {seconds:.2f} s from launch to the first token, with the checkpoint cached")


if __name__ == "__main__":
    main()
