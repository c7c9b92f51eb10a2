// PEFT's folders: an adapter that is accepted fits the model, and has finite scales.
#pragma once

#include <cmath>

#include "core/error.hpp"
#include "model/lora/peft_folder.hpp"
#include "tests/fuzz/support.hpp"
#include "tests/fuzz/target.hpp"

namespace troupe::fuzz {

/// The input is a config, and its member `tensors` is the header of the weights.
inline bool check_adapter(std::string_view input) try {
  static const test::ScratchFolder folder;
  static const AdapterTargets targets{
      {{"layers.0.q_proj", {4, 3}}, {"layers.1.up_proj", {2, 4}}}, WeightNames().roots, 4};
  const std::optional<json::value> whole = try_json(input);
  const json::value* tensors =
      whole && whole->is_object() ? find_member(whole->get_object(), "tensors") : nullptr;
  std::string file = tensors != nullptr ? to_json_text(*tensors) : "{}";
  const std::uint64_t length = file.size();
  file.insert(0, reinterpret_cast<const char*>(&length), sizeof length);
  file.append(240, '\1').append(16, '\xFF');  // The last are NaN in every type.
  test::write_file(folder.path() / "adapter_config.json", input);
  test::write_file(folder.path() / "adapter_model.safetensors", file);

  const PeftAdapter adapter = read_peft_folder(folder.path(), targets);
  TROUPE_CHECK(!adapter.weights.modules.empty() && adapter.digest.size() == 32);
  for (const auto& [name, module] : adapter.weights.modules) {
    const auto& [outputs, inputs] = targets.modules.at(name);
    const TensorView& a = module.a.view;
    const TensorView& b = module.b.view;
    TROUPE_CHECK(a.cols == inputs && b.rows == outputs && a.rows == b.cols);
    TROUPE_CHECK(a.rows >= 1 && a.rows <= targets.max_rank && std::isfinite(module.scale));
    for (const TensorView& view : {a, b})
      TROUPE_CHECK(*view.at(view.rows - 1, view.cols - 1) == std::byte{1});
  }
  for (const std::string& warning : adapter.warnings)
    require(is_valid_utf8(warning), "a warning is not text", warning);
  return true;
} catch (const SetupError& error) {
  return check_refusal(error);
}

inline Target adapter_target() {
  return {
      .check = check_adapter,
      .seeds =
          {R"({"peft_type": "LORA", "r": 2, "lora_alpha": 16, "bias": "none", "use_dora": false,
                    "init_lora_weights": true, "modules_to_save": null, "lora_dropout": 0.1,
                    "target_modules": ["q_proj", "k_proj", "v_proj"], "task_type": "CAUSAL_LM",
                    "auto_mapping": {"base_model_class": "Llama", "parent_library": "llama"},
                    "tensors": {
                      "base_model.model.model.layers.0.q_proj.lora_A.weight":
                        {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]},
                      "base_model.model.model.layers.0.q_proj.lora_B.weight":
                        {"dtype": "BF16", "shape": [4, 2], "data_offsets": [24, 40]}}})",
           R"({"r": 8, "lora_alpha": 0.5, "use_rslora": true, "init_lora_weights": "gaussian",
                    "rank_pattern": {"q_proj": 3, "layers\\.[1-9]+\\.(up|down)_proj": 1},
                    "alpha_pattern": {"^layers.0.*": 4, "up_proj": 2}, "layers_to_transform": [0, 1],
                    "tensors": {
                      "layers.1.up_proj.lora_A.weight":
                        {"dtype": "F16", "shape": [1, 4], "data_offsets": [0, 8]},
                      "layers.1.up_proj.lora_B.weight":
                        {"dtype": "F16", "shape": [2, 1], "data_offsets": [236, 240]},
                      "visual.fc.lora_A.weight":
                        {"dtype": "F16", "shape": [1, 1], "data_offsets": [8, 10]}}})"},
      .words = split_words("r lora_alpha rank_pattern alpha_pattern use_rslora use_dora lora_bias "
                           "modules_to_save pissa .lora_A.weight .lora_B.weight lora_embedding_A "
                           "lm_head model. F32 F16 BF16 I8 512 513 240 256 (.*)* (?R) \\K")};
}

}  // namespace troupe::fuzz
