// PEFT's adapter_config.json, reduced to each module's rank and scale.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "model/lora/module_pattern.hpp"

namespace troupe {

inline constexpr int greatest_lora_rank = 512;

/// `module` is a name as the trained model had it, such as "model.layers.0.mlp.up_proj".
class PeftConfig {
 public:
  /// Throws a SetupError that names the field, for a wrong value and for anything but plain LoRA.
  explicit PeftConfig(std::string_view json);

  int rank_of(std::string_view module) const;
  float scale_of(std::string_view module) const;
  /// No module's rank is above it.
  int max_rank() const;
  /// The fields that are set, and that neither this program nor PEFT is known to read.
  const std::vector<std::string>& unknown_fields() const { return unknown_fields_; }

 private:
  template <class Value>
  using Patterns = std::vector<std::pair<ModulePattern, Value>>;

  int rank_ = 0;
  double alpha_ = 0;
  bool is_rank_stabilized_ = false;
  Patterns<int> ranks_;
  Patterns<double> alphas_;
  std::vector<std::string> unknown_fields_;
};

}  // namespace troupe
