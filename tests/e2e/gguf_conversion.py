"""Converts a Hugging Face checkpoint to GGUF by llama.cpp's conventions, with its `gguf` package.

The names of tensors and keys come from that package. tests/benchmarks/gguf_peer.py checks that
llama.cpp computes from these files what transformers does from the originals.
"""

import json
import re
from collections import defaultdict

import gguf
import numpy as np
from gguf import MODEL_ARCH, GGMLQuantizationType, TokenType

ARCHITECTURES = {
    "gemma3_text": MODEL_ARCH.GEMMA3,
    "gemma4_text": MODEL_ARCH.GEMMA4,
    "gpt_oss": MODEL_ARCH.GPT_OSS,
    "llama": MODEL_ARCH.LLAMA,
    "ministral3": MODEL_ARCH.MISTRAL3,
    "mixtral": MODEL_ARCH.LLAMA,
    "qwen2": MODEL_ARCH.QWEN2,
    "qwen3": MODEL_ARCH.QWEN3,
    "qwen3_5_moe_text": MODEL_ARCH.QWEN35MOE,
    "qwen3_5_text": MODEL_ARCH.QWEN35,
    "qwen3_moe": MODEL_ARCH.QWEN3MOE,
}


def read_checkpoint(folder):
    """The config, and the tensors in float32."""
    tensors = {}
    for path in sorted(folder.glob("*.safetensors")):
        content = path.read_bytes()
        start = 8 + int.from_bytes(content[:8], "little")
        for name, entry in json.loads(content[8:start]).items():
            if name != "__metadata__":
                first, end = entry["data_offsets"]
                raw = np.frombuffer(content, np.uint8, end - first, start + first)
                values = gguf.dequantize(raw, GGMLQuantizationType[entry["dtype"]])
                tensors[name] = values.reshape(entry["shape"])
    return json.loads((folder / "config.json").read_text()), tensors


def head_size(config):
    return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]


def rope_of(config):
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    rope = rope.get("full_attention", rope)
    return {"rope_theta": config.get("rope_theta"), "rope_type": rope.get("type")} | rope


def by_layer(config, key):
    own = config.get("per_layer_config", {})
    layers = range(config["num_hidden_layers"])
    return [own.get(str(layer), {}).get(key, config[key]) for layer in layers]


def stack_experts(config, tensors):
    stacked, experts = {}, defaultdict(dict)
    for name, values in tensors.items():
        if match := re.fullmatch(r"(.*\.experts)\.(\d+)(\..*)", name):
            stack = re.sub(r"model\.(.*)block_sparse_moe", r"\1feed_forward", match[1]) + match[3]
            experts[stack][int(match[2])] = values
        elif ".experts." in name and config["model_type"] == "gpt_oss":
            is_bias = name.endswith("_bias")
            name = name.removesuffix("_bias") + (".bias" if is_bias else ".weight")
            values = values if is_bias else values.swapaxes(1, 2)
            if "gate_up" in name:
                stacked[name.replace("gate_up", "gate")] = values[:, ::2]
                stacked[name.replace("gate_up", "up")] = values[:, 1::2]
            else:
                stacked[name] = values
        elif name.endswith("gate_up_proj") and config["model_type"] == "qwen3_moe":
            for part, half in zip(["gate", "up"], np.split(values, 2, axis=1), strict=True):
                stacked[name.replace("gate_up", part) + ".weight"] = half
        else:
            needs_suffix = name.endswith(("_proj", "sinks", "layer_scalar"))
            stacked[name + ".weight" * needs_suffix] = values
    for name, each in experts.items():
        stacked[name] = np.stack([each[index] for index in range(len(each))])
    return stacked


def swap_runs(values, outer, inner):
    """Each stretch of rows that is [outer, inner, ...] becomes [inner, outer, ...]."""
    return values.reshape(outer, inner, -1).swapaxes(0, 1).reshape(values.shape)


def tile_value_heads(config, name, values):
    outer = config["linear_num_key_heads"]
    inner = config["linear_num_value_heads"] // outer
    if "out_proj" in name:
        return swap_runs(values.T, outer, inner).T
    is_joint = "in_proj_qkv" in name or "conv1d" in name
    first = 2 * outer * config["linear_key_head_dim"] * is_joint
    return np.concatenate([values[:first], swap_runs(values[first:], outer, inner)])


def change_values(config, name, values):
    architecture = ARCHITECTURES[config["model_type"]]
    is_llama = architecture in (MODEL_ARCH.LLAMA, MODEL_ARCH.MISTRAL3)
    if is_llama and re.search(r"\.[qk]_proj\.", name):
        size = head_size(config)
        heads = np.split(values, len(values) // size)
        return np.concatenate([swap_runs(head, 2, size // 2) for head in heads])
    if name.endswith("linear_attn.norm.weight"):
        return values
    if ".linear_attn." in name:
        values = tile_value_heads(config, name, values.squeeze())
        return -np.exp(values) if name.endswith("A_log") else values
    adds_one = architecture in (MODEL_ARCH.GEMMA3, MODEL_ARCH.QWEN35, MODEL_ARCH.QWEN35MOE)
    if adds_one and name.endswith("norm.weight"):
        return values + 1
    return values.squeeze(0) if "shared_expert_gate" in name else values


def rope_divisors(config):
    rope = rope_of(config)
    if rope["rope_type"] == "proportional":
        count = by_layer(config, "head_dim")[-1] // 2
        return np.where(np.arange(count) < count * rope["partial_rotary_factor"], 1, 1e30)
    if rope["rope_type"] != "llama3":
        return None
    size = head_size(config)
    frequencies = rope["rope_theta"] ** (-np.arange(0, size, 2) / size)
    turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
    bounds = [rope["low_freq_factor"], rope["high_freq_factor"]]
    return 1 / np.interp(turns, bounds, [1 / rope["factor"], 1])


def convert_tensors(config, tensors):
    names = gguf.get_tensor_name_map(
        ARCHITECTURES[config["model_type"]], config["num_hidden_layers"]
    )
    converted = {}
    for name, values in stack_experts(config, tensors).items():
        known_as = (
            name.replace("dt_bias", "dt_proj.bias")
            .replace("router.scale", "router.proj.scale")
            .replace("router.per_expert_scale", "experts.down_proj.scale")
        )
        new_name = names.get_name(known_as, (".weight", ".bias", ".scale"))
        assert new_name, name
        converted[new_name] = change_values(config, name, values)
    if (divisors := rope_divisors(config)) is not None:
        converted["rope_freqs.weight"] = divisors.astype(np.float32)
    return converted


def add_rope_keys(writer, config):
    rope = rope_of(config)
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] in ("linear", "yarn"):
        writer.add_rope_scaling_type(gguf.RopeScalingType(rope["rope_type"]))
        writer.add_rope_scaling_factor(rope["factor"])
    for key, add in {
        "beta_fast": writer.add_rope_scaling_yarn_beta_fast,
        "beta_slow": writer.add_rope_scaling_yarn_beta_slow,
        "mscale_all_dim": writer.add_rope_scaling_yarn_log_mul,
        "llama_4_scaling_beta": writer.add_attn_temperature_scale,
    }.items():
        if key in rope:
            add(rope[key])
    if rope["rope_type"] == "yarn":
        writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])
    if sliding := config.get("rope_parameters", {}).get("sliding_attention"):
        writer.add_rope_freq_base_swa(sliding["rope_theta"])


def add_delta_net_keys(writer, config):
    writer.add_ssm_conv_kernel(config["linear_conv_kernel_dim"])
    writer.add_ssm_state_size(config["linear_key_head_dim"])
    writer.add_ssm_group_count(config["linear_num_key_heads"])
    writer.add_ssm_time_step_rank(config["linear_num_value_heads"])
    writer.add_ssm_inner_size(config["linear_num_value_heads"] * config["linear_value_head_dim"])
    writer.add_full_attention_interval(config["layer_types"].index("full_attention") + 1)
    rope = rope_of(config)
    writer.add_rope_dimension_count(int(head_size(config) * rope["partial_rotary_factor"]))
    writer.add_rope_dimension_sections([*rope["mrope_section"], 0])


def add_gemma4_keys(writer, config):
    full_size, sliding_size = by_layer(config, "head_dim")[-1], config["head_dim"]
    for add in [writer.add_key_length, writer.add_value_length, writer.add_rope_dimension_count]:
        add(full_size)
    writer.add_key_length_swa(sliding_size)
    writer.add_value_length_swa(sliding_size)
    writer.add_rope_dimension_count_swa(sliding_size)
    writer.add_head_count_kv(by_layer(config, "num_key_value_heads"))
    writer.add_sliding_window_pattern([t == "sliding_attention" for t in config["layer_types"]])
    writer.add_embedding_length_per_layer_input(config["hidden_size_per_layer_input"])
    shared = config["num_kv_shared_layers"]
    writer.add_shared_kv_layers(shared)
    if config["use_double_wide_mlp"]:
        size = config["intermediate_size"]
        own = config["num_hidden_layers"] - shared
        writer.add_feed_forward_length([size] * own + [2 * size] * shared)


def add_model_keys(writer, config):
    """A key that is added again takes the later value."""
    family = config["model_type"]
    for key, add in {
        "max_position_embeddings": writer.add_context_length,
        "hidden_size": writer.add_embedding_length,
        "num_hidden_layers": writer.add_block_count,
        "intermediate_size": writer.add_feed_forward_length,
        "num_attention_heads": writer.add_head_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "num_experts": writer.add_expert_count,
        "num_local_experts": writer.add_expert_count,
        "num_experts_per_tok": writer.add_expert_used_count,
        "top_k_experts": writer.add_expert_used_count,
        "moe_intermediate_size": writer.add_expert_feed_forward_length,
        "shared_expert_intermediate_size": writer.add_expert_shared_feed_forward_length,
        "final_logit_softcapping": writer.add_final_logit_softcapping,
        "sliding_window": writer.add_sliding_window,
        "sliding_window_pattern": writer.add_sliding_window_pattern,
    }.items():
        if config.get(key):
            add(config[key])
    for add in [writer.add_key_length, writer.add_value_length, writer.add_rope_dimension_count]:
        add(head_size(config))
    add_rope_keys(writer, config)
    if family == "gpt_oss":
        writer.add_expert_feed_forward_length(config["intermediate_size"])
    if family.startswith("qwen3_5"):
        add_delta_net_keys(writer, config)
    if family == "gemma4_text":
        add_gemma4_keys(writer, config)


def merges_of(tokenizer):
    return [m.split(" ") if isinstance(m, str) else m for m in tokenizer["model"]["merges"]]


def piece_scores(tokenizer):
    return {"".join(pair): -float(rank) for rank, pair in enumerate(merges_of(tokenizer))}


def add_vocabulary(writer, tokenizer, model, pre=None):
    """From the content of a tokenizer.json. The model "llama" gets scores in place of merges."""
    ids = dict(tokenizer["model"]["vocab"])
    is_byte = re.compile(r"<0x..>").fullmatch
    kinds = {text: TokenType.BYTE if is_byte(text) else TokenType.NORMAL for text in ids}
    for token in tokenizer.get("added_tokens", []):
        ids[token["content"]] = token["id"]
        kinds[token["content"]] = TokenType.CONTROL if token["special"] else TokenType.USER_DEFINED
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model(model)
    if pre:
        writer.add_tokenizer_pre(pre)
    writer.add_token_list(tokens)
    writer.add_token_types([kinds[text] for text in tokens])
    if model == "llama":
        scores = piece_scores(tokenizer)
        writer.add_token_scores([scores.get(text, 0.0) for text in tokens])
    else:
        writer.add_token_merges([" ".join(pair) for pair in merges_of(tokenizer)])


def add_plain_vocabulary(writer, size):
    """For tests that send token ids: ASCII's visible characters, a space, a newline and others."""
    spellings = [*map(chr, range(33, 127)), "Ġ", "Ċ", "ab"]
    spellings += [f"<{index}>" for index in range(len(spellings), size)]
    vocabulary = {text: index for index, text in enumerate(spellings)}
    add_vocabulary(writer, {"model": {"vocab": vocabulary, "merges": ["a b"]}}, "gpt2", "gpt-2")


def write_gguf(path, config, tensors, edit=None, **splitting):
    """A tensor is float32, or a pair of bytes and their type. `edit` gets the writer last."""
    architecture = gguf.MODEL_ARCH_NAMES[ARCHITECTURES[config["model_type"]]]
    writer = gguf.GGUFWriter(path, architecture, **splitting)
    add_model_keys(writer, config)
    add_plain_vocabulary(writer, config["vocab_size"])
    for name, tensor in tensors.items():
        values, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, np.ascontiguousarray(values), raw_dtype=kind)
    if edit:
        edit(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
