"""Takes a scripted model through a turn with tools, under each family's real chat template.

    python tests/clients/templates.py FOLDER

FOLDER holds templates under the names below, which are those of llama.cpp's models/templates and
vLLM's examples. Prints a line for each one that it finds, and fails if one fails or none is found.
"""

import sys
import tempfile
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from call_families import FAMILIES, check_family, scripted_families

TEMPLATES = {
    "hermes": ["Qwen-Qwen2.5-7B-Instruct", "Qwen-Qwen3-0.6B"],
    "llama3": ["meta-llama-Llama-3.1-8B-Instruct", "meta-llama-Llama-3.3-70B-Instruct"],
    "qwen3_coder": ["Qwen3-Coder", "tool_chat_template_qwen3coder"],
    "qwen3_5": ["Qwen3.5-4B", "NVIDIA-Nemotron-3-Nano-30B-A3B-BF16"],
    "glm": ["GLM-4.6", "GLM-4.7-Flash"],
    "gemma4": ["google-gemma-4-31B-it", "tool_chat_template_gemma4"],
    "functiongemma": ["tool_chat_template_functiongemma"],
    "harmony": ["openai-gpt-oss-120b"],
    "mistral_list": ["mistralai-Mistral-Nemo-Instruct-2407", "tool_chat_template_mistral3"],
    "mistral_ids": ["Mistral-Small-3.2-24B-Instruct-2506"],
    "mistral": ["mistralai-Ministral-3-14B-Reasoning-2512", "unsloth-mistral-Devstral-Small-2507"],
    "deepseek_v3": ["deepseek-ai-DeepSeek-R1-Distill-Qwen-32B", "tool_chat_template_deepseekv3"],
    "deepseek_v31": ["deepseek-ai-DeepSeek-V3.1", "tool_chat_template_deepseekv31"],
    "kimi_k2": ["moonshotai-Kimi-K2"],
    "lfm2": ["LFM2-8B-A1B", "LFM2.5-Instruct"],
    "pythonic": ["tool_chat_template_llama3.2_pythonic", "tool_chat_template_llama4_pythonic"],
    "xlam": ["tool_chat_template_xlam_qwen"],
    "phi4": ["tool_chat_template_phi4_mini"],
}


def passes(model, family, path):
    try:
        is_same = check_family(model, FAMILIES[family], path, cut_step=1)
    except Exception:
        print(f"FAILED {family}: {path.stem}\n{traceback.format_exc(limit=-2)}")
        return False
    note = "" if is_same else " (the template does not write a past call as the model does)"
    print(f"passed {family}: {path.stem}{note}", flush=True)
    return True


def main(folder):
    paths = [
        (f, Path(folder) / f"{name}.jinja") for f, names in TEMPLATES.items() for name in names
    ]
    with tempfile.TemporaryDirectory() as scratch:
        model = scripted_families(Path(scratch), longest_prompt=4000)
        results = [passes(model, family, path) for family, path in paths if path.exists()]
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
