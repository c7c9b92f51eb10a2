// Reads `--speculative-config`, which is vLLM's.
#pragma once

#include <cstdint>
#include <string>

#include "actors/engine_options.hpp"
#include "core/scheduler_config.hpp"
#include "model/drafting/lookup_drafter.hpp"

namespace troupe {

struct SpeculationSettings {
  enum class Method : std::uint8_t { lookup, draft_model, mtp };

  Method method = Method::lookup;
  Speculation scheduling;
  LookupOptions lookup;
  std::string model;  ///< The draft model, as are the next two.
  std::string revision = "main";
  std::string quantization;
};

/// Without a config, those of the default drafter. Throws SetupError.
SpeculationSettings read_speculation(const EngineOptions& options);

/// Throws a SetupError for whatever is wrong that takes no model to see.
inline void check_speculation(const EngineOptions& options) {
  read_speculation(options);
}

}  // namespace troupe
