// Reads an adapter from a folder that PEFT saved, and checks it against a model.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "model/config.hpp"
#include "model/lora/adapter_weights.hpp"
#include "model/lora/peft_config.hpp"

namespace troupe {

/// What a model offers to adapters.
struct AdapterTargets {
  struct Shape {
    int outputs = 0;
    int inputs = 0;
  };

  std::map<std::string, Shape> modules;  ///< By their plain names.
  std::vector<WeightRoot> roots;
  int max_rank = 0;
  bool is_restricted = false;  ///< By --lora-target-modules.
  /// Empty, or one that PEFT adapts and the model never runs, such as the pooler of an embedder.
  std::string idle_module;
};

struct PeftAdapter {
  AdapterWeights weights;
  std::string digest;  ///< Of all that shapes its results, in hex.
  std::vector<std::string> warnings;
};

// Both throw a SetupError that names the file, the field or the tensor.

PeftConfig read_peft_config(const std::filesystem::path& folder);
/// The weights are copied, so the files may change or go afterwards.
PeftAdapter read_peft_folder(const std::filesystem::path& folder, const AdapterTargets& targets);

}  // namespace troupe
