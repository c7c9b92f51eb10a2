#include "model/lora/peft_config.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "model/checkpoint/checkpoint_files.hpp"
#include "model/checkpoint/json_fields.hpp"

namespace troupe {
namespace {

constexpr double greatest_alpha = 1e9;
constexpr std::size_t max_patterns = 8192;

/// Those that are read below, that only steer training, or that only say which tensors there are.
constexpr auto understood_fields = std::to_array<std::string_view>({"alpha_pattern",
                                                                    "astra_config",
                                                                    "auto_mapping",
                                                                    "base_model_name_or_path",
                                                                    "bias",
                                                                    "corda_config",
                                                                    "ensure_weight_tying",
                                                                    "eva_config",
                                                                    "exclude_modules",
                                                                    "fan_in_fan_out",
                                                                    "inference_mode",
                                                                    "init_lora_weights",
                                                                    "layers_pattern",
                                                                    "layers_to_transform",
                                                                    "loftq_config",
                                                                    "lora_alpha",
                                                                    "lora_dropout",
                                                                    "lora_ga_config",
                                                                    "megatron_config",
                                                                    "megatron_core",
                                                                    "peft_type",
                                                                    "peft_version",
                                                                    "qalora_group_size",
                                                                    "r",
                                                                    "rank_pattern",
                                                                    "revision",
                                                                    "runtime_config",
                                                                    "target_modules",
                                                                    "task_type",
                                                                    "use_rslora"});

struct Unsupported {
  std::string_view field;
  std::string_view feature;
};

constexpr auto unsupported_fields =
    std::to_array<Unsupported>({{"alora_invocation_tokens", "activated LoRA (aLoRA)"},
                                {"layer_replication", "replicating layers"},
                                {"lora_bias", "a bias on B"},
                                {"modules_to_save", "replacing whole modules"},
                                {"target_parameters", "adapting experts' parameters"},
                                {"trainable_token_indices", "training tokens' embeddings"},
                                {"use_bdlora", "block-diagonal LoRA"},
                                {"use_dora", "DoRA"},
                                {"use_qalora", "QALoRA"}});

/// The others change the base model's weights, which the adapter's files do not hold.
constexpr auto plain_initializations =
    std::to_array<std::string_view>({"eva", "gaussian", "lora_ga", "mica", "orthogonal"});

bool is_set(const boost::json::value& value) {
  if (value.is_bool()) return value.get_bool();
  if (value.is_array()) return !value.get_array().empty();
  if (value.is_object()) return !value.get_object().empty();
  return !value.is_null();
}

[[noreturn]] void refuse_feature(const JsonFields& fields, std::string_view key,
                                 std::string_view feature) {
  fields.refuse(key, fmt::format("{} is not supported; merge the adapter into the weights with "
                                 "PEFT's merge_and_unload()",
                                 feature));
}

void require_plain_initialization(const JsonFields& fields) {
  const boost::json::value* value = fields.find("init_lora_weights");
  if (value == nullptr || value->is_bool()) return;
  std::string name = *fields.text("init_lora_weights");
  for (char& letter : name)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (std::ranges::count(plain_initializations, name) > 0) return;
  fields.refuse("init_lora_weights",
                "that changes the base model's weights; save the adapter with PEFT's "
                "path_initial_model_for_weight_conversion, or set this to true if the served "
                "weights are the changed ones");
}

/// Returns the unknown fields.
std::vector<std::string> require_plain_lora(const JsonFields& fields) {
  if (fields.text("peft_type").value_or("LORA") != "LORA")
    fields.refuse("peft_type", "only \"LORA\" is supported");
  if (fields.text("bias").value_or("none") != "none")
    refuse_feature(fields, "bias", "training biases");
  require_plain_initialization(fields);
  std::vector<std::string> unknown;
  for (const auto& member : fields.members()) {
    const std::string_view key = member.key();
    if (!is_set(member.value()) || std::ranges::count(understood_fields, key) > 0) continue;
    const auto* known = std::ranges::find(unsupported_fields, key, &Unsupported::field);
    if (known != unsupported_fields.end()) refuse_feature(fields, key, known->feature);
    // This is how PEFT names the switch of each new variant.
    if (key.starts_with("use_") || key.ends_with("_config"))
      refuse_feature(fields, key, "that variant of LoRA");
    unknown.emplace_back(key);
  }
  return unknown;
}

template <class Read>
auto read_patterns(const JsonFields& fields, std::string_view key, const Read& read) {
  const JsonFields patterns = fields.object_or_empty(key);
  if (patterns.members().size() > max_patterns)
    fields.refuse(key, fmt::format("it may have at most {} patterns", max_patterns));
  std::vector<std::pair<ModulePattern, decltype(read(patterns, key))>> values;
  for (const auto& member : patterns.members()) {
    const std::string place =
        fmt::format("{}: {} in {}", adapter_config_file, quote(member.key()), key);
    values.emplace_back(ModulePattern(member.key(), place), read(patterns, member.key()));
  }
  return values;
}

template <class Value>
Value first_match(const std::vector<std::pair<ModulePattern, Value>>& patterns,
                  std::string_view module, Value otherwise) {
  for (const auto& [pattern, value] : patterns) {
    if (pattern.matches(module)) return value;
  }
  return otherwise;
}

int read_rank(const JsonFields& fields, std::string_view key) {
  return fields.required_integer(key, 1, greatest_lora_rank);
}

double read_alpha(const JsonFields& fields, std::string_view key) {
  return fields.required_number(key, -greatest_alpha, greatest_alpha);
}

}  // namespace

PeftConfig::PeftConfig(std::string_view json) {
  const JsonFields fields(json, adapter_config_file);
  unknown_fields_ = require_plain_lora(fields);
  rank_ = read_rank(fields, "r");
  alpha_ = read_alpha(fields, "lora_alpha");
  is_rank_stabilized_ = fields.flag("use_rslora").value_or(false);
  ranks_ = read_patterns(fields, "rank_pattern", read_rank);
  alphas_ = read_patterns(fields, "alpha_pattern", read_alpha);
}

int PeftConfig::rank_of(std::string_view module) const {
  return first_match(ranks_, module, rank_);
}

float PeftConfig::scale_of(std::string_view module) const {
  const double rank = rank_of(module);
  return static_cast<float>(first_match(alphas_, module, alpha_) /
                            (is_rank_stabilized_ ? std::sqrt(rank) : rank));
}

int PeftConfig::max_rank() const {
  int greatest = rank_;
  for (const auto& pattern : ranks_) greatest = std::max(greatest, pattern.second);
  return greatest;
}

}  // namespace troupe
