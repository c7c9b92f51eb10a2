"""Runs TRL's VLLMClient, with its default settings, against SmolLM2. CI does not run it.

    pip install -r tests/requirements.txt -r tests/clients/trl-requirements.txt
    python tests/clients/check_trl.py

The model must be in the Hugging Face cache, since the check runs offline. TRL insists that vLLM be
installed, but uses it only to send weights over NCCL. Where it is not, empty classes stand in.
"""

import importlib.util
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
os.environ |= {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "no_proxy": "127.0.0.1",
}

from harness import SMOLLM2, Server  # noqa: E402

# What `trl vllm-serve` passes, and what TRL asks for to send an adapter.
FLAGS = ["--logprobs-mode", "processed_logprobs", "--max-logprobs", 100, "--enable-scale-out"]
FLAGS += ["--weight-transfer-config", '{"backend": "nccl"}', "--enable-lora"]
ENVIRONMENT = {"VLLM_SERVER_DEV_MODE": "1", "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1"}
TRANSFER = ["base", "clients", "inproc_engine", "nccl_common", "nccl_engine", "packed_tensor"]
STAND_INS = ["__init__", "sampling_params", "utils/network_utils"]
STAND_INS += [f"distributed/weight_transfer/{name}" for name in TRANSFER]
ANY_CLASS = """def __getattr__(name):
    if name.startswith("_"):
        raise AttributeError(name)
    return type(name, (), {})
"""


def stand_in_for_vllm(folder):
    files = {f"vllm/{name}.py": ANY_CLASS for name in STAND_INS}
    files["vllm-0.33.0.dist-info/METADATA"] = "Name: vllm\nVersion: 0.33.0\n"
    files["vllm-0.33.0.dist-info/top_level.txt"] = "vllm\n"
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    sys.path.insert(0, str(folder))


def check_rollouts(client):
    out = client.generate(["The capital of France is", "One, two,"], n=3)
    assert (len(out["prompt_ids"]), len(out["completion_ids"])) == (2, 6)
    for ids, listed in zip(out["completion_ids"], out["logprob_token_ids"], strict=True):
        assert [[token] for token in ids] == listed

    prompt, seeded = out["prompt_ids"][0], {"n": 2, "generation_kwargs": {"seed": 1}}
    by_completions = client.generate([prompt], **seeded)
    assert client.generate([prompt], features=[None], **seeded) == by_completions

    sequence = prompt + by_completions["completion_ids"][0]
    scores = client.get_sequence_logprobs([sequence], [len(prompt)])
    assert len(scores["logprobs"][0][0]) == 100
    pairs = zip(scores["actual_logprobs"][0], by_completions["logprobs"][0], strict=True)
    for [scored], [drawn] in pairs:
        assert abs(scored - drawn) < 1e-4

    chat = client.chat([[{"role": "user", "content": "Hello"}]] * 2, n=2)
    assert [len(ids) for ids in chat["completion_ids"]] == [len(each) for each in chat["logprobs"]]
    assert len(client.generate([prompt] * 128, n=16, max_tokens=1)["completion_ids"]) == 2048


def check_upkeep(client):
    assert client.get_world_size() == 1
    assert client.get_server_info()["model_config"]["logprobs_mode"] == "processed_logprobs"
    client.reset_prefix_cache()
    client.reset_encoder_cache()


def check_trainer(server, folder):
    """Two steps of GRPOTrainer, which loads an adapter before each and unloads the one before."""
    import datasets
    import peft
    import trl

    config = trl.GRPOConfig(
        output_dir=str(folder),
        use_vllm=True,
        vllm_mode="server",
        vllm_server_base_url=server.url,
        use_cpu=True,
        bf16=False,
        max_steps=2,
        max_completion_length=8,
        save_strategy="no",
        report_to="none",
    )
    trl.GRPOTrainer(
        SMOLLM2,
        reward_funcs=lambda completions, **_: [float(len(text)) for text in completions],
        args=config,
        train_dataset=datasets.Dataset.from_dict({"prompt": ["Once", "Then"]}),
        peft_config=peft.LoraConfig(task_type="CAUSAL_LM"),
    ).train()
    names = [model["id"] for model in server.get("/v1/models")["data"]]
    assert any(name.startswith("trl-policy-v") for name in names), names


def main():
    with (
        tempfile.TemporaryDirectory() as scratch,
        Server(SMOLLM2, *FLAGS, env=ENVIRONMENT) as server,
    ):
        if importlib.util.find_spec("vllm") is None:
            stand_in_for_vllm(Path(scratch) / "modules")
        from trl.generation.vllm_client import VLLMClient

        client = VLLMClient(server.url)
        check_rollouts(client)
        check_upkeep(client)
        check_trainer(server, Path(scratch) / "run")
    print("TRL's client and trainer ran")


if __name__ == "__main__":
    main()
