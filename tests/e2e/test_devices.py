"""The choice of device, and the whole program on the GPUs that tests/gpu/shim emulates."""

import json
import os
import re
import shutil
import statistics
import string
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
from harness import FIXTURES, ROOT, TROUPE, Server, edit_json, failure_of, write_checkpoint
from scaled_weights import FATAL_TOKEN, write_llama_with_a_fatal_token, write_scaled_llama

BUILT = TROUPE.parent / "tests" / "gpu"
# Some twenty values on the way to a logit are rounded to float16, as in tests/gpu/tiny_run.hpp.
TOLERANCE = 40 * 2**-11


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Laid out as `tools/gpu-check --pack` does it, but with the back end built for the shim."""
    folder = tmp_path_factory.mktemp("emulated")
    copies = {
        "bin/troupe": TROUPE,
        "bin/gpu_benchmark": TROUPE.with_name("gpu_benchmark"),
        "bin/gpu_hardware_test": TROUPE.with_name("gpu_hardware_test"),
        "lib/libcuda.so.1": BUILT / "emulated" / "libcuda.so.1",
        "lib/libtroupe_cuda.so": BUILT / "libtroupe_cuda_on_host.so",
        "fixtures/tokenizer.json": FIXTURES / "tokenizers" / "smollm2.json",
        "shapes/tiny.json": ROOT / "tests" / "gpu" / "shapes" / "tiny.json",
        "gpu-check": ROOT / "tools" / "gpu-check",
    }
    for name, source in copies.items():
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copy(source, folder / name)
    return folder


def emulation(folder, gpus=2, mib=2048, **settings):
    """The kernels' shared memory is thread-local storage, for which only start-up makes room."""
    return {f"EMULATED_{name.upper()}": str(value) for name, value in settings.items()} | {
        "LD_PRELOAD": f"{folder}/lib/libcuda.so.1:{folder}/lib/libtroupe_cuda.so",
        "EMULATED_GPUS": str(gpus),
        "EMULATED_GPU_MIB": str(mib),
    }


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Its logits differ more than dummy weights would make them, and it can spell JSON."""
    control_bytes = "ĀāĂăĄąĆ"  # The end token is among them, and they fill the vocabulary.
    spellings = control_bytes + string.ascii_letters + string.digits + string.punctuation
    return write_checkpoint(tmp_path_factory.mktemp("llama"), spellings)


@pytest.fixture(scope="module")
def emulated(folder, model):
    def make(*flags, model=model, **machine):
        small = ["--max-num-seqs", 8, "--kv-cache-memory-bytes", 1 << 20]
        program = folder / "bin" / "troupe"
        return Server(model, *small, *flags, env=emulation(folder, **machine), program=program)

    return make


@pytest.fixture(scope="module")
def cpu(model):
    with Server(model, "--device", "cpu", "--dtype", "float32", "--threads", 1) as server:
        yield server


def stop_and_count_graph_launches(server):
    server.process.terminate()
    assert server.process.wait(timeout=60) == 0, server.log
    launches, broken = re.search(r"(\d+) graph launches, (\d+) rules broken", server.log).groups()
    assert broken == "0"
    return int(launches)


def test_auto_takes_the_cpu_when_there_is_no_gpu_and_says_why(tiny):
    assert re.search(r"using the CPU, since there is no GPU \(.*driver", tiny.log)
    assert " on cpu (" in tiny.log


def test_auto_passes_on_what_a_driver_with_no_gpu_reports(emulated):
    with emulated(gpus=0) as server:
        assert "no GPU (the NVIDIA driver reports: no GPU is emulated (error 100))" in server.log


def test_auto_takes_the_toolkits_stub_of_a_driver_for_no_gpu(emulated):
    with emulated(init_error=34) as server:
        assert re.search(r"using the CPU, since there is no GPU \(.*error 34", server.log)


@pytest.mark.parametrize("error", [802, 803, 999])
def test_a_broken_driver_is_not_taken_for_no_gpu(emulated, error):
    log = failure_of(emulated(init_error=error))
    assert f"(error {error}); repair the driver, or use --device cpu" in log


@pytest.mark.parametrize("machine", [{}, {"init_error": 803}])
def test_the_cpu_is_taken_when_asked_for_though_there_are_gpus(emulated, machine):
    with emulated("--device", "cpu", **machine) as server:
        assert "using the CPU, as --device says" in server.log
        assert " on cpu (" in server.log


def test_cuda_with_no_gpu_says_what_to_change(tiny_server):
    log = failure_of(tiny_server("--device", "cuda"))
    assert re.search(r"--device is cuda, but there is no GPU \(.+\); use --device cpu", log)


def test_a_gpu_with_no_back_end_is_not_passed_over_in_silence(folder, model, tmp_path):
    program = shutil.copy(TROUPE, tmp_path)
    log = failure_of(Server(model, env=emulation(folder), program=program))
    assert re.search(r"libtroupe_cuda.so: .+; the CUDA back end cannot be loaded", log)


@pytest.mark.parametrize(
    ("flags", "machine", "message"),
    [
        (["--tensor-parallel-size", 2], {"gpus": 1}, "needs 2 GPUs, but the driver sees 1"),
        (["--tensor-parallel-size", 2, "--data-parallel-size", 2], {"gpus": 3}, "needs 4 GPUs"),
        ([], {"mib": 1}, "the GPU has too little memory"),
        (["--num-gpu-blocks-override", 1 << 20], {}, "the GPU has too little memory"),
        (["--dtype", "float32"], {}, "on a GPU it must be bfloat16 or float16"),
        (["--quantization", "int8"], {}, "only the CPU has it"),
        (["--kv-cache-dtype", "float16"], {}, "the same as --dtype, bfloat16"),
    ],
)
def test_what_the_gpus_cannot_do_is_refused_at_start(emulated, flags, machine, message):
    assert message in failure_of(emulated(*flags, **machine))


def test_an_overflow_on_a_gpu_ends_only_its_own_choice(emulated, tmp_path):
    healthy = list(range(20, 40))
    body = {"temperature": 0, "max_tokens": 4, "logit_bias": {FATAL_TOKEN: -100}}
    with emulated(model=write_llama_with_a_fatal_token(tmp_path)) as server:
        body |= {"prompt": [[*healthy[:18], FATAL_TOKEN, 50], healthy]}
        *chunks, last = server.stream(
            "/v1/completions", stream_options={"include_usage": True}, **body
        )
        (alone,) = server.complete(**body | {"prompt": healthy})["choices"]
        assert server.metrics()("vllm:corrupted_requests_total") == 1
    failed, *parts = (chunk["choices"][0] for chunk in chunks)
    assert (failed["index"], failed["finish_reason"]) == (0, "error")
    assert "".join(part["text"] for part in parts) == alone["text"]
    assert parts[-1]["finish_reason"] == alone["finish_reason"]
    assert "logits hold NaN or infinity" in last["error"]["message"]


@pytest.mark.parametrize(("dtype", "status"), [("auto", 200), ("float16", 500)])
def test_values_beyond_float16_need_bfloat16_on_a_gpu(emulated, tmp_path, dtype, status):
    model = write_scaled_llama(tmp_path, v_proj=5e4, o_proj=2e-5)
    with emulated("--dtype", dtype, model=model) as server:
        body = {"prompt": list(range(20, 40)), "max_tokens": 1}
        assert server.http.post("/v1/completions", json=body).status_code == status


def test_gemma_3_saved_in_float16_is_served_in_bfloat16_on_a_gpu(emulated, tmp_path):
    shutil.copytree(FIXTURES / "models" / "gemma3_text", tmp_path, dirs_exist_ok=True)
    shutil.copy(FIXTURES / "tokenizers" / "gemma.json", tmp_path / "tokenizer.json")
    edit_json(tmp_path / "config.json", dtype="float16")
    with emulated(model=tmp_path) as server:
        assert server.metrics()("vllm:cache_config_info", cache_dtype="bfloat16") == 1


def test_gpus_keep_an_fp8_cache_as_the_cpu_does(emulated, cpu, model):
    def score(server):
        body = {"prompt": list(range(20, 60)), "max_tokens": 0, "echo": True, "logprobs": 0}
        return server.complete(**body)["choices"][0]["logprobs"]["token_logprobs"][1:]

    fp8 = ["--kv-cache-dtype", "fp8", "--tensor-parallel-size", 2]
    with emulated("--dtype", "float16", *fp8) as server:
        found = score(server)
        capacity = re.search(r"KV for \d+ tokens in fp8", server.log)[0]
        assert server.metrics()("vllm:cache_config_info", cache_dtype="fp8") == 1
        stop_and_count_graph_launches(server)
    with Server(model, "--device", "cpu", "--kv-cache-memory-bytes", 1 << 20, *fp8) as server:
        assert capacity in server.log
    assert statistics.median(abs(a - b) for a, b in zip(found, score(cpu), strict=True)) < 2 * 2**-5


def test_gpus_quantize_to_int4_as_the_cpu_does(emulated, cpu, model):
    def score(server):
        body = {"prompt": list(range(20, 60)), "max_tokens": 0, "echo": True, "logprobs": 0}
        return server.complete(**body)["choices"][0]["logprobs"]["token_logprobs"][1:]

    int4 = ["--quantization", "int4", "--tensor-parallel-size", 2]
    with emulated("--dtype", "float16", *int4) as server:
        assert "cuda (Emulated GPU, f16, int4)" in server.log
        found = score(server)
        stop_and_count_graph_launches(server)
    with Server(model, "--device", "cpu", "--dtype", "float32", *int4) as server:
        assert found == pytest.approx(score(server), abs=TOLERANCE)
    assert found != pytest.approx(score(cpu), abs=TOLERANCE)


@pytest.mark.parametrize(("ranks", "replicas"), [(1, 1), (2, 1), (1, 2)])
def test_gpus_give_the_logprobs_of_the_cpu_and_count_every_choice(emulated, cpu, ranks, replicas):
    prompts = [[10 + i, *range(30, 45 + i)] for i in range(4)]
    options = {"logprobs": 0, "echo": True, "return_token_ids": True}

    def send(prompt):
        return server.complete(prompt=prompt, n=3, max_tokens=6, ignore_eos=True, seed=1, **options)

    sizes = ["--tensor-parallel-size", ranks, "--data-parallel-size", replicas]
    with emulated("--dtype", "float16", *sizes) as server:
        assert "using CUDA, since the driver sees 2 GPU(s)" in server.log
        assert "cuda (Emulated GPU, f16)" in server.log
        with ThreadPoolExecutor(len(prompts)) as pool:
            replies = list(pool.map(send, prompts))
        scrape = server.wait_until_idle()
        stop_and_count_graph_launches(server)

    # The CPU scores the tokens that the GPU drew, since a near tie could make it draw others.
    for prompt, reply in zip(prompts, replies, strict=True):
        for choice in reply["choices"]:
            tokens = prompt + choice["token_ids"][-6:]
            (scored,) = cpu.complete(prompt=tokens, max_tokens=0, **options)["choices"]
            expected = scored["logprobs"]["token_logprobs"][1:]
            found = choice["logprobs"]["token_logprobs"][1:]
            assert found == pytest.approx(expected, abs=TOLERANCE)
    expected = {
        "troupe_requests_total": 4,
        "troupe_prompt_tokens_total": sum(map(len, prompts)),
        "vllm:request_success_total": 4 * 3,
        "vllm:generation_tokens_total": 4 * 3 * 6,
    }
    assert {name: scrape(name) for name in expected} == expected
    for engine in range(replicas):
        for rank in range(ranks):
            assert scrape("troupe_worker_busy_seconds_total", engine=str(engine), rank=str(rank))


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_hybrid_mixture_on_gpus_forks_and_resumes_as_transformers_scores_it(
    emulated, tmp_path, ranks
):
    shutil.copytree(FIXTURES / "models" / "qwen3_5_moe_hub", tmp_path, dirs_exist_ok=True)
    shutil.copy(FIXTURES / "tokenizers" / "qwen2.json", tmp_path / "tokenizer.json")
    expected = json.loads((tmp_path / "expected.json").read_text())
    tokens = expected["tokens"]
    flags = ["--dtype", "float16", "--tensor-parallel-size", ranks, "--max-num-batched-tokens", 32]

    def score(prompt):
        reply = server.complete(prompt=prompt, echo=True, logprobs=0, max_tokens=0)
        return reply["choices"][0]["logprobs"]["token_logprobs"][1:]

    def mean_error(found, wanted):
        """Not the largest, since a rounding may tip a router to another expert."""
        return statistics.fmean(abs(a - b) for a, b in zip(found, wanted, strict=True))

    with emulated(*flags, model=tmp_path) as server:
        for length in [40, 60]:
            fields = {"n": 2, "max_tokens": 4, "ignore_eos": True, "seed": 1, "logprobs": 0}
            reply = server.complete(prompt=tokens[:length], return_token_ids=True, **fields)
        assert server.wait_until_idle()("vllm:prefix_cache_hits_total") > 0
        assert mean_error(score(tokens), expected["logprobs"]) < TOLERANCE
        for choice in reply["choices"]:
            whole = score(tokens[:length] + choice["token_ids"])[-4:]
            assert mean_error(choice["logprobs"]["token_logprobs"], whole) < TOLERANCE
        assert (stop_and_count_graph_launches(server) > 0) == (ranks == 1)


def test_structured_output_holds_on_a_gpu(emulated):
    schema = {
        "type": "object",
        "properties": {
            "a": {"type": "boolean"},
            "b": {"type": "integer", "minimum": 7, "maximum": 42},
        },
        "required": ["a", "b"],
        "additionalProperties": False,
    }
    words = ["yes", "no", "maybe"]

    def texts(constraint, **fields):
        fields |= {"prompt": [10, 11, 12], "n": 3, "max_tokens": 32, "temperature": 1, "seed": 1}
        choices = server.complete(structured_outputs=constraint, **fields)["choices"]
        assert [choice["finish_reason"] for choice in choices] == ["stop"] * 3
        return [choice["text"] for choice in choices]

    with emulated() as server:
        assert "cuda (Emulated GPU" in server.log
        # With no end token to draw, the last mask is empty.
        assert set(texts({"choice": words}, ignore_eos=True)) <= set(words)
        for text in texts({"json": schema}):
            jsonschema.validate(json.loads(text), schema)
        stop_and_count_graph_launches(server)


def test_a_model_that_drafts_for_itself_on_a_gpu_is_nearly_always_right(emulated, model):
    """Not always, since a GPU rounds a run of rows otherwise than single ones."""
    with emulated("--dtype", "float16", "--spec-model", model, "--spec-tokens", 4) as server:
        reply = server.complete(prompt=[10, 11, 12], max_tokens=30, ignore_eos=True, temperature=0)
        stop_and_count_graph_launches(server)
    figures = reply["metrics"]["speculative_decoding"]
    assert figures["num_accepted_draft_tokens"] > 0.7 * figures["num_draft_tokens"] > 0


def test_a_gpu_sleeps_and_takes_new_weights_as_the_cpu_scores_them(emulated, tmp_path):
    def score(server):
        body = {"prompt": list(range(20, 40)), "max_tokens": 3, "echo": True, "logprobs": 0}
        return server.complete(**body)["choices"][0]["logprobs"]["token_logprobs"][1:20]

    old, new = (write_scaled_llama(tmp_path / f"{by}", o_proj=by) for by in [1, 3])
    with Server(new, "--device", "cpu", "--dtype", "float32", "--threads", 1) as server:
        expected = pytest.approx(score(server), abs=TOLERANCE)
    with emulated("--dtype", "float16", "--enable-control-routes", model=old) as server:
        before = score(server)
        server.post("/sleep?level=2")
        server.post("/wake_up")
        assert score(server) == before != expected
        server.http.post("/reload_weights", json={"path": str(new)}).raise_for_status()
        assert score(server) == expected
        stop_and_count_graph_launches(server)


def test_each_decode_step_replays_a_graph_unless_eager_or_on_several_ranks(emulated):
    def launches(*flags):
        with emulated(*flags) as server:
            server.complete(prompt=[10, 11, 12], n=3, max_tokens=6, ignore_eos=True)
            return stop_and_count_graph_launches(server)

    # The start-up check and the warm-up have one each. The first token comes from prefill.
    assert launches() == 2 + 5
    assert launches("--enforce-eager") == 0
    assert launches("--tensor-parallel-size", 2) == 0


@pytest.mark.parametrize(
    ("checkpoint", "flags", "machine", "in_use"),
    [
        ("awq_experts", [], {}, {"4bit_products": 1, "experts": 1}),
        ("awq_experts", [], {"fault": "mma"}, {"4bit_products": 0, "experts": 0}),
        ("awq_experts", ["--simple-kernels"], {"fault": "mma"}, {"4bit_products": 0, "experts": 0}),
        ("awq_experts", [], {"fault": "attention"}, {"attention": 0}),
        ("ct_fp8", [], {"fault": "mma"}, {"fp8_products": 0}),
        ("ct_fp8", [], {"capability": 90}, {"fp8_products": 1, "fp8_cublaslt": 1}),
        ("ct_fp8", [], {"capability": 90, "fault": "fp8_scales"}, {"fp8_cublaslt": 0}),
    ],
)
def test_a_fast_path_serves_only_if_it_is_right_and_the_server_says_which(
    emulated, tmp_path, checkpoint, flags, machine, in_use
):
    shutil.copytree(FIXTURES / "quantized" / checkpoint, tmp_path, dirs_exist_ok=True)
    shutil.copy(FIXTURES / "tokenizers" / "llama3.json", tmp_path / "tokenizer.json")
    expected = json.loads((tmp_path / "expected.json").read_text())
    with emulated("--dtype", "float16", *flags, model=tmp_path, **machine) as server:
        reply = server.complete(prompt=expected["tokens"], echo=True, logprobs=0, max_tokens=0)
        scrape = server.metrics()
        stop_and_count_graph_launches(server)
        log = server.log
    for path, is_used in in_use.items():
        assert scrape("troupe_fast_path_in_use", path=path) == is_used
        verdict = "agrees with" if is_used else "is off" if flags else "failed its check on GPU 0"
        assert log.count(f"the fast path {path} {verdict}") == 1
    found = reply["choices"][0]["logprobs"]["token_logprobs"][1:]
    error = statistics.median(abs(a - b) for a, b in zip(found, expected["logprobs"], strict=True))
    # Eight rows of activations on the way are rounded to FP8, each at random.
    assert error < (8**0.5 * 2**-4 if in_use.get("fp8_cublaslt") else TOLERANCE)


@pytest.mark.parametrize(
    ("name", "gibibytes", "budget", "slots"),
    [("NVIDIA H100", 79, 8192, 1024), ("NVIDIA A100-SXM4-80GB", 79, 2048, 256)],
)
def test_a_large_gpu_gets_vllms_larger_defaults(folder, model, name, gibibytes, budget, slots):
    env = emulation(folder, mib=gibibytes << 10, gpu_name=name)
    flags = ["--kv-cache-memory-bytes", 1 << 20, "--enforce-eager"]
    with Server(model, *flags, env=env, program=folder / "bin" / "troupe") as server:
        engine = server.http.get("/metrics.json").json()["engine"]
    assert (engine["max_num_batched_tokens"], engine["max_num_seqs"]) == (budget, slots)


def gpu_check(folder, *arguments, path=os.environ["PATH"], **machine):
    command = [folder / "gpu-check", "--tiny", *arguments]
    env = os.environ | emulation(folder, mib=256, **machine) | {"PATH": path}
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False)


def test_gpu_check_goes_on_after_a_failed_stage_and_then_fails(folder, tmp_path):
    out = tmp_path / "new folder"
    # The folder has no models.
    run = gpu_check(folder, "--out", out, "models", "benchmark-1b", "ops", "serving")
    log, summary = run.stdout.split("== summary for cuda (Emulated GPU, bf16)\n")
    verdicts = re.findall(r"^(\S+) (passed|FAILED) in", summary, re.MULTILINE)
    expected = [("models", "FAILED"), *((x, "passed") for x in ["benchmark-1b", "ops", "serving"])]
    assert verdicts == expected, run.stdout + run.stderr
    timed = dict(re.findall(r"^  (.+?): (.+) ms.+% of bandwidth$", summary, re.MULTILINE))
    assert list(timed) == [
        "prefill of 32",
        "prefill of 5 after 96",
        "decode of 1 from 8",
        "decode of 16 from 8",
        "decode of 2 from 8, but one from 96",
        "decode of 1 choice on 32",
        "decode of 2 choices on 32",
    ]
    assert re.search(r"^  experts, bf16, 1 rows: .+ us.+; simple .+ us$", summary, re.MULTILINE)
    assert run.returncode == 1
    assert "ready; try" in log
    assert (out / "gpu-check.log").read_text() == run.stdout

    stages = json.loads((out / "figures.json").read_text())["stages"]
    assert [(each["name"], each["result"]) for each in stages] == [
        (name, verdict.lower()) for name, verdict in expected
    ]
    steps, ops = ({each["name"]: each for each in stage["figures"]} for stage in stages[1:3])
    assert {name: f"{steps[name]['step_seconds'] * 1e3:.2f}" for name in timed} == timed
    prefill, one, two = (steps[name] for name in [next(iter(timed)), *list(timed)[-2:]])
    assert prefill["tokens_per_second"] == pytest.approx(32 / prefill["step_seconds"])
    share = one["bytes_per_second"] / steps["copy"]["bytes_per_second"]
    assert one["share_of_bandwidth"] == pytest.approx(share)
    # The second choice adds 6 positions of its own, of 2 layers with 64 elements of 2 bytes.
    read = [each["bytes_per_second"] * each["step_seconds"] for each in [one, two]]
    assert read[1] - read[0] == pytest.approx(6 * 2 * 64 * 2)
    assert "simple_seconds" in ops["linear, MXFP4, 32 by 64, 1 rows"]
    assert "simple_seconds" not in ops["add_norm, 1 rows"]


def test_gpu_check_fails_for_a_wrong_fast_path_but_not_for_a_missing_baseline(folder):
    run = gpu_check(folder, "ops", fault="mma")
    assert run.returncode == 1
    assert re.search(
        r"^ops FAILED.+\n  the fast path 4bit_products FAILED", run.stdout, re.M | re.S
    )

    run = gpu_check(folder, "pytorch", path=f"{sys.prefix}/bin:{os.environ['PATH']}")
    assert run.returncode == 0
    assert "pytorch skipped, since python3 has no PyTorch" in run.stdout


def test_gpu_check_with_no_gpu_says_so_and_runs_nothing(folder):
    run = gpu_check(folder, gpus=0)
    assert run.returncode == 1
    assert "there is no GPU" in run.stdout
    assert "==" not in run.stdout


@pytest.fixture
def pip_machine(folder, tmp_path):
    """A back end that links a cuBLASLt which only an `nvidia` package has, and does nothing."""
    library = tmp_path / "packages" / "nvidia" / "cu99" / "lib" / "libcublasLt.so.99"
    library.parent.mkdir(parents=True)
    link = ["c++", "-shared", "-x", "c++", "/dev/null", "-x", "none", "-Wl,--no-as-needed", "-o"]
    subprocess.run([*link, library, f"-Wl,-soname,{library.name}"], check=True)
    subprocess.run([*link, tmp_path / "libtroupe_cuda.so", library], check=True)
    return shutil.copy(TROUPE, tmp_path), {"LD_PRELOAD": str(folder / "lib" / "libcuda.so.1")}


def test_cublas_is_found_among_the_packages_of_python(pip_machine, model, tmp_path):
    program, env = pip_machine
    env["PYTHONPATH"] = str(tmp_path / "packages")
    log = failure_of(Server(model, env=env, program=program))
    assert "undefined symbol: troupe_make_cuda_ranks" in log  # So it was loaded.


def test_cublas_is_not_taken_from_the_working_folder(pip_machine, model, tmp_path, monkeypatch):
    program, env = pip_machine
    monkeypatch.chdir(tmp_path / "packages")
    log = failure_of(Server(model, env=env, program=program))
    assert re.search(r"libcublasLt.so.99: cannot open .+ among the packages of python3", log)
