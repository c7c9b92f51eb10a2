// Chooses the drafter that the options ask for, and finds a draft model.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "actors/engine_options.hpp"
#include "core/scheduler_config.hpp"
#include "model/runner/drafter.hpp"
#include "text/tokenizer.hpp"

namespace troupe {

/// The model that is drafted for.
struct DraftTarget {
  const ModelConfig& config;
  const Tokenizer& tokenizer;
  int max_positions = 0;
  bool is_on_cpu = true;
  std::optional<DType> weight_dtype;
};

struct Drafting {
  std::string method;  ///< As vLLM names it: ngram, draft_model or mtp.
  Speculation scheduling;
  std::shared_ptr<const DrafterSource> source;
  std::int64_t weight_bytes = 0;  ///< The least that a draft model takes.
};

/// Nothing if speculation is off, as it is by default on a GPU and always for a model that does not
/// generate. A draft model is downloaded if need be. Throws SetupError.
std::optional<Drafting> load_drafting(const EngineOptions& options, const DraftTarget& target);

/// Throws what `load_drafting` would, as far as that can be told without any weights.
void check_drafting(const EngineOptions& options, const DraftTarget& target);

}  // namespace troupe
