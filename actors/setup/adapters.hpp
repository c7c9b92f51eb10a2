// From the options for LoRA to the adapters that an engine starts with. Failures are SetupErrors.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "actors/engine_options.hpp"
#include "model/config.hpp"
#include "model/lora/adapter_slots.hpp"
#include "model/lora/registry.hpp"

namespace troupe {

/// Also reads the adapters' configs, so that a mistake shows before the model is loaded.
void check_adapter_options(const EngineOptions& options);

/// A request for an adapter with one of the base model's names would get the base model.
void require_adapters_apart(const EngineOptions& options,
                            const std::vector<std::string>& model_names);

SlotOptions slot_options(const EngineOptions& options, bool is_cpu);

/// Null unless adapters are on. `matrices` are those of any rank's slots.
std::shared_ptr<AdapterRegistry> load_adapters(const EngineOptions& options,
                                               const ModelConfig& config, const SlotOptions& slots,
                                               const std::vector<AdaptableMatrix>& matrices,
                                               const std::string& model_name);

}  // namespace troupe
