// GGUF files: all that is made from one can be read.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "model/gguf/gguf_model.hpp"
#include "model/gguf/header.hpp"
#include "tests/fuzz/support.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/support/gguf_bytes.hpp"
#include "text/tokenizer.hpp"

namespace troupe::fuzz {

/// False if `use` is duly refused.
inline bool passes(const auto& use) try {
  use();
  return true;
} catch (const SetupError& error) {
  return check_refusal(error);
}

/// An object describes a file: its member "tensors" has those, and the others are the metadata.
inline std::string gguf_bytes(std::string_view input) {
  std::optional<json::value> tree = try_json(input);
  if (!tree || !tree->is_object()) return std::string(input);
  json::object& keys = tree->get_object();
  const json::value tensors = keys["tensors"];
  keys.erase("tensors");
  return test::GgufWriter(keys, tensors.is_object() ? tensors.get_object() : json::object())
      .bytes();
}

inline void check_gguf_tensors(const ModelFolder& folder) {
  const std::unique_ptr<Weights> weights = folder.packed()->open_weights(DType::f16);
  for (const StoredTensor& tensor : weights->stored()) {
    passes([&] {
      const std::vector<float> values = weights->floats(tensor.name, tensor.shape);
      std::int64_t count = 1;
      for (const std::int64_t extent : tensor.shape) count *= extent;
      TROUPE_CHECK(std::ssize(values) == count);
      TROUPE_CHECK(std::ranges::none_of(values, [](float value) { return std::isnan(value); }));
      if (tensor.shape.size() != 2) return;
      const TensorView view = weights->matrix_at(tensor.name, tensor.shape, 0).view;
      TROUPE_CHECK((tensor.shape == TensorShape{view.rows, view.cols}));
    });
  }
}

inline bool check_gguf(std::string_view input) {
  static const test::ScratchFolder scratch;
  const std::filesystem::path path = scratch.path() / "model.gguf";
  const std::string bytes = gguf_bytes(input);
  test::write_file(path, bytes);
  std::optional<ModelFolder> folder;
  if (!passes([&] { folder = gguf::open_model(path); })) return false;

  for (const char* name : {"config.json", "tokenizer_config.json", "generation_config.json"})
    passes([&] { require(try_json(folder->read(name)).has_value(), "is not JSON", name); });
  passes([&] {
    const Tokenizer tokenizer(folder->read("tokenizer.json"));
    for (const TokenId id : tokenizer.encode("ab  ba<s>é", {}))
      TROUPE_CHECK(id >= 0 && id < tokenizer.size());
  });
  passes([&] { check_gguf_tensors(*folder); });

  const gguf::Header header = gguf::read_header(path);
  if (header.tensors.empty()) return true;
  const std::int64_t end = header.tensors.back().offset + header.tensors.back().bytes;
  test::write_file(path, bytes.substr(0, Random(input).below(end)));
  TROUPE_CHECK(!passes([&] { gguf::open_model(path); }));
  return true;
}

/// "@" in `own` stands for the architecture's name.
inline std::string gguf_seed(const std::string& architecture, std::string_view own) {
  std::string seed = R"({"general.architecture": "@", "@.block_count": 2, "@.context_length": 64,
      "@.embedding_length": 32, "@.attention.head_count": 8, "@.attention.head_count_kv": 1,
      "@.feed_forward_length": 32, "@.attention.layer_norm_rms_epsilon": 1e-5,
      "tokenizer.ggml.tokens": ["<unk>", "<s>", "</s>", "▁", "a", "b", "ab", "<0xC3>", "[PAD8]"],
      "tokenizer.ggml.token_type": [2, 3, 4, 1, 1, 1, 1, 6, 5], )";
  seed.append(own).append("}");
  for (std::size_t at = seed.find('@'); at != std::string::npos; at = seed.find('@'))
    seed.replace(at, 1, architecture);
  return seed;
}

inline Target gguf_target() {
  std::vector<std::string> seeds{
      gguf_seed("llama", R"("tokenizer.ggml.model": "llama", "tokenizer.chat_template": "{{ 1 }}",
          "tokenizer.ggml.scores": [0, 0, 0, -1, -2, -3, -4, 0, 0], "general.sampling.temp": 0.5,
          "tensors": {"token_embd.weight": [8, 32, 9], "rope_freqs.weight": [0, 2],
            "blk.0.attn_q.weight": [2, 32, 32], "blk.0.attn_k.weight": [1, 32, 4],
            "blk.0.attn_k.bias": [30, 4], "a": [10, 256], "b": [11, 256], "c": [14, 256, 2]})"),
      gguf_seed("qwen35moe", R"("tokenizer.ggml.model": "gpt2", "tokenizer.ggml.pre": "qwen35",
          "tokenizer.ggml.merges": ["a b"], "@.expert_count": 2, "@.expert_used_count": 1,
          "@.expert_feed_forward_length": 32, "@.expert_shared_feed_forward_length": 32,
          "@.ssm.group_count": 2, "@.ssm.time_step_rank": 4, "@.ssm.state_size": 2,
          "@.ssm.inner_size": 256, "@.ssm.conv_kernel": 4, "@.nextn_predict_layers": 1,
          "tensors": {"blk.0.ssm_a": [0, 4], "blk.0.ssm_out.weight": [12, 256, 3],
            "blk.0.ssm_conv1d.weight": [1, 1, 264], "blk.0.ffn_gate_up_exps.weight": [39, 32, 4, 2],
            "blk.0.attn_norm.weight": [0, 32], "blk.1.nextn": [23, 256], "d": [13, 256]})"),
      gguf_seed("gemma4", R"("tokenizer.ggml.model": "gemma4", "tokenizer.ggml.merges": ["a b"],
          "tokenizer.ggml.bos_token_id": 1, "@.attention.sliding_window": 4,
          "@.attention.sliding_window_pattern": [true, false], "@.rope.scaling.type": "yarn",
          "tensors": {"blk.1.attn_k.weight": [7, 32, 4], "blk.1.layer_output_scale.weight": [0],
            "e": [3, 64], "f": [6, 64], "g": [20, 64]})")};
  for (std::size_t i = 0, count = seeds.size(); i < count; ++i)
    seeds.push_back(gguf_bytes(seeds[i]));
  return {.check = check_gguf,
          .seeds = seeds,
          .words = split_words(
              "llama mistral3 qwen2 qwen3moe qwen35 gemma3 gpt-oss gpt2 linear general.alignment "
              "split.count split.no rope_freqs.weight blk.0.ffn_down_exps.bias llama.expert_count "
              "llama.expert_used_count llama.attention.key_length llama.rope.scaling.factor "
              "tokenizer.ggml.add_eos_token tokenizer.ggml.eot_token_id <|end|> .weight .bias")};
}

}  // namespace troupe::fuzz
