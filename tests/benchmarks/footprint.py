"""Measures a server's resident memory after load, its idle CPU, and its start to first token.

The model is SmolLM2, or the file that --gguf names.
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
KV_CACHE_BYTES = 4 << 30  # The default, where there is the memory. It gives the size of a block.
IDLE_SECONDS = 3
STARTS = 3


def stored_bytes(options):
    """Of the weights. SmolLM2's file has 16 bits for each."""
    if options.gguf:
        return options.gguf.stat().st_size
    bits = 8 if options.quantization else 32 if options.dtype in {"float", "float32"} else 16
    return Path(hf_hub_download(SMOLLM2, "model.safetensors")).stat().st_size * bits / 16


def report_memory(server, weight_bytes):
    scrape = server.wait_until_idle()
    cache = next(each.labels for each in scrape.samples if each.name == "vllm:cache_config_info")
    blocks = scrape("troupe_kv_blocks", state="used") + scrape("troupe_kv_blocks", state="cached")
    kv_bytes = blocks * KV_CACHE_BYTES / int(cache["num_gpu_blocks"])
    resident, peak = memory_bytes(server, "VmRSS"), memory_bytes(server, "VmHWM")
    bound = 1.05 * weight_bytes + kv_bytes + MEMORY_ALLOWANCE_BYTES
    print(f"memory   {resident / MB:.0f} MB resident, {peak / MB:.0f} MB at the peak")
    print(
        f"{'':9}the peak is {'within' if peak <= bound else 'OVER'} the bound of "
        f"{bound / MB:.0f} MB: {weight_bytes / MB:.0f} of weights + 5% + "
        f"{kv_bytes / MB:.0f} of used and cached KV + {MEMORY_ALLOWANCE_BYTES / MB:.0f}"
    )


def report_idle(server):
    before = server.wait_until_idle()("process_cpu_seconds_total")
    time.sleep(IDLE_SECONDS)
    used = server.metrics()("process_cpu_seconds_total") - before
    print(f"idle     {used / IDLE_SECONDS:.2%} of a core over {IDLE_SECONDS} s, with one scrape")


def time_to_first_token(model, flags):
    """Uses the standard library's client, since the others take long to set up."""
    start = time.perf_counter()
    with closing(Server(model, *flags, env={"HF_HUB_OFFLINE": "1"})) as server:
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
    parser.add_argument("--lengths", nargs=2, metavar=("IN", "OUT"), help="to shorten the load")
    parser.add_argument("--gguf", type=Path)
    parser.add_argument("--dtype", default="auto", help="for the server and the bound")
    parser.add_argument("--quantization", choices=["int8"], help="the same")
    options, flags = parser.parse_known_args()
    flags += ["--dtype", options.dtype, "--kv-cache-memory-bytes", str(KV_CACHE_BYTES)]
    if options.quantization:
        flags += ["--quantization", options.quantization]
    model = options.gguf or SMOLLM2
    with Server(model, *flags) as server:
        load = ["bench", "serve", server.url, "--workload", options.workload, "--rounds", "1"]
        if options.lengths:
            load += ["--input-len", options.lengths[0], "--output-len", options.lengths[1]]
        subprocess.run([TROUPE, *load], stdout=subprocess.DEVNULL, check=True)
        report_memory(server, stored_bytes(options))
        report_idle(server)
    seconds = statistics.median(time_to_first_token(model, flags) for _ in range(STARTS))
    print(f"start    {seconds:.2f} s from launch to the first token, with the checkpoint cached")


if __name__ == "__main__":
    main()
