"""Times in PyTorch those of the benchmark's ops that it has a kernel for.

Usage: gpu_benchmark list SIZE | python3 baselines.py FIGURES_FILE cuda|cpu
The CPU only shows that this script works.
"""

import json
import statistics
import sys
import time
from collections import Counter

import torch
from torch.nn import functional
from torch.nn.attention.bias import causal_lower_right


def random(*shape):
    return torch.empty(shape, dtype=torch.bfloat16).uniform_(-1, 1)


def linear(case):
    rows = random(case["sequences"][0]["rows"], case["inputs"])
    weights = [random(case["outputs"], case["inputs"]) for _ in range(case["copies"])]
    if case["format"] == "bf16":
        return lambda copy: functional.linear(rows, weights[copy])
    if case["format"] != "FP8 by row":
        return None
    # The rows are rounded beforehand, which Troupe's time includes.
    fp8 = torch.float8_e4m3fn
    rows, weights = rows.to(fp8), [each.to(fp8).t() for each in weights]
    scales = torch.ones(len(rows), 1), torch.ones(1, case["outputs"])
    return lambda copy: torch._scaled_mm(rows, weights[copy], *scales, out_dtype=torch.bfloat16)


def add_norm(case):
    shape = case["sequences"][0]["rows"], case["inputs"]
    residual, delta, weight = random(*shape), random(*shape), random(shape[1])
    return lambda _: functional.rms_norm(residual + delta, shape[1:], weight, 1e-5)


def attention(case):
    """One call for each length. The keys are not paged, and no sequence shares any."""
    if case["format"] != "bf16":
        return None
    lengths = Counter((each["cached"], each["rows"]) for each in case["sequences"])
    tokens = sum(count * (cached + rows) for (cached, rows), count in lengths.items())
    copies = case["copies"] if tokens < 100_000 else 1
    calls = []
    for (cached, rows), count in lengths.items():
        queries = random(count, case["heads"], rows, case["head_size"])
        caches = random(copies, 2, count, case["kv_heads"], cached + rows, case["head_size"])
        mask = causal_lower_right(rows, cached + rows) if rows > 1 else None
        calls.append((queries, caches, mask))

    def run(copy):
        for queries, caches, mask in calls:
            keys, values = caches[copy % copies]
            functional.scaled_dot_product_attention(queries, keys, values, mask, enable_gqa=True)

    return run


def seconds_of(run, case, on_gpu):
    """The median of five replays of a graph, as the benchmark times its own ops."""
    runs = max(case["copies"], 16) if on_gpu else 1

    def run_all():
        for index in range(runs):
            run(index % case["copies"])

    run_all()
    if on_gpu:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            run_all()
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        if on_gpu:
            graph.replay()
            torch.cuda.synchronize()
        else:
            run_all()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds) / runs


def main(figures_path, device):
    torch.set_default_device(device)
    print("PyTorch", torch.__version__)
    makers = {"linear": linear, "add_norm": add_norm, "attention": attention}
    timed = 0
    with open(figures_path, "w", buffering=1) as figures:
        for case in map(json.loads, sys.stdin):
            try:
                run = makers[case["op"]](case) if case["op"] in makers else None
                if run is None:
                    continue
                seconds = seconds_of(run, case, device == "cuda")
            except RuntimeError as error:  # Such as FP8 on a GPU without it.
                print(f"  {case['name']}: PyTorch cannot: {str(error).splitlines()[0]}")
                continue
            print(f"{'*' if case['is_headline'] else ' '} {case['name']}: {seconds * 1e6:.1f} us")
            print(json.dumps({"name": case["name"], "seconds": seconds}), file=figures)
            timed += 1
    if timed == 0:
        sys.exit("PyTorch could run none of the ops")


if __name__ == "__main__":
    main(*sys.argv[1:])
