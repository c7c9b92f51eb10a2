"""Checkpoints that are already quantized, served whole, and one that is too large to read."""

import json
import shutil
import struct

import pytest
from harness import FIXTURES, Server, failure_of

FLAGS = ["--device", "cpu", "--threads", 1]


def checkpoint(folder, name, kind="quantized"):
    shutil.copytree(FIXTURES / kind / name, folder, dirs_exist_ok=True)
    shutil.copy(FIXTURES / "tokenizers" / "llama3.json", folder / "tokenizer.json")
    return json.loads((folder / "expected.json").read_text())


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def prompt_logprobs(server, tokens):
    reply = server.complete(prompt=tokens, echo=True, logprobs=0, max_tokens=0)
    return reply["choices"][0]["logprobs"]["token_logprobs"][1:]


@pytest.mark.parametrize(
    ("name", "flag", "ranks"),
    [
        ("fp8_stacked", "fp8", 2),
        ("ct_mixed", "compressed-tensors", 2),
        ("awq", "awq_marlin", 2),
        ("gptq_desc_act", "gptq_marlin", 1),
        ("mxfp4", "mxfp4", 2),
        ("modelopt_nvfp4", "modelopt_fp4", 2),
    ],
)
def test_logprobs_equal_those_of_the_dequantized_weights(tmp_path, name, flag, ranks):
    expected = checkpoint(tmp_path, name)
    flags = ["--dtype", "float32", "--quantization", flag, "--tensor-parallel-size", ranks]
    with Server(tmp_path, *FLAGS, *flags) as server:
        logprobs = prompt_logprobs(server, expected["tokens"])
    assert logprobs == pytest.approx(expected["logprobs"], abs=1e-4)


def test_no_flag_is_needed(tmp_path):
    expected = checkpoint(tmp_path, "modelopt_fp8")
    with Server(tmp_path, *FLAGS) as server:
        logprobs = prompt_logprobs(server, expected["tokens"])
        assert "the checkpoint is quantized with modelopt" in server.log
    # The default rounds activations, and the logprobs themselves spread over several units.
    assert logprobs == pytest.approx(expected["logprobs"], abs=0.1)


def test_dummy_weights_need_only_the_config(tmp_path):
    checkpoint(tmp_path, "gptq")
    (tmp_path / "model.safetensors").unlink()
    with Server(tmp_path, *FLAGS, "--load-format", "dummy", "--quantization", "gptq") as server:
        reply = server.complete(prompt=[5, 6], max_tokens=3, ignore_eos=True)
    assert reply["usage"]["completion_tokens"] == 3


def test_a_flag_that_disagrees_with_the_checkpoint_is_refused(tmp_path):
    checkpoint(tmp_path, "awq")
    words = failure_of(Server(tmp_path, *FLAGS, "--quantization", "fp8"))
    assert "--quantization is fp8, but the checkpoint's method is awq" in words


def test_a_method_that_is_not_implemented_is_refused(tmp_path):
    checkpoint(tmp_path, "qwen3", "models")
    edit_config(tmp_path, quantization_config={"quant_method": "bitsandbytes"})
    assert 'quant_method is "bitsandbytes"' in failure_of(Server(tmp_path, *FLAGS))


def test_a_model_that_cannot_fit_is_refused_before_it_is_read(tmp_path):
    """The file is one hole of 4 TB, and it lacks all the tensors that are read first."""
    checkpoint(tmp_path, "fp8_experts")
    shape = [2_000_000, 2_000_000]
    size = shape[0] * shape[1]
    entry = {"dtype": "F8_E4M3", "shape": shape, "data_offsets": [0, size]}
    header = json.dumps({"model.layers.0.self_attn.o_proj.weight": entry}).encode()
    path = tmp_path / "model.safetensors"
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.truncate(file.tell() + size)
    try:
        words = failure_of(Server(tmp_path, *FLAGS))
    finally:
        path.unlink()
    assert "the weights do not fit in memory: they need at least 4000.00 GB" in words
