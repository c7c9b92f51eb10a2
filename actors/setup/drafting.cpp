#include "actors/setup/drafting.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "actors/setup/checkpoint.hpp"
#include "actors/setup/speculation.hpp"
#include "core/error.hpp"
#include "core/support/json.hpp"
#include "model/checkpoint/weight_size.hpp"
#include "model/drafting/draft_model.hpp"
#include "model/drafting/mtp_drafter.hpp"
#include "text/prompt_encoder.hpp"

namespace troupe {
namespace {

/// Either may pad its vocabulary, and a fine-tune may have named tokens that were spare.
void require_same_vocabulary(const Checkpoint& draft, const DraftTarget& target) {
  const int num_tokens = std::min(target.tokenizer.size(), target.config.vocab_size);
  if (draft.config.vocab_size < num_tokens) {
    throw SetupError(fmt::format("it has another vocabulary, of {} tokens where the model has {}",
                                 draft.config.vocab_size, num_tokens));
  }
  const PromptEncoder encoder = read_prompt_encoder(
      draft.folder.path().string(),
      [&](std::string_view name) { return draft.folder.read_if_present(name); }, {});
  for (TokenId token = 0; token < num_tokens; ++token) {
    const std::string_view own = encoder.tokenizer.token_bytes(token);
    if (own.empty() || own == target.tokenizer.token_bytes(token)) continue;
    throw SetupError(fmt::format(
        "it has another vocabulary: its token {} is {}, and the model's is {}", token,
        quote(encoder.tokenizer.spelling(token)), quote(target.tokenizer.spelling(token))));
  }
}

void require_fit_to_draft(const Checkpoint& draft, const DraftTarget& target) {
  if (draft.config.pooler) throw SetupError("it does not generate text");
  require_same_vocabulary(draft, target);
  // Rotations go on past the context that they were trained for, but a table of positions ends.
  if (!draft.config.names.position_embedding.empty() &&
      draft.config.max_positions < target.max_positions) {
    throw SetupError(fmt::format("its context is {} tokens, so --max-model-len must be no more",
                                 draft.config.max_positions));
  }
}

Drafting load_draft_model(const EngineOptions& options, const SpeculationSettings& settings,
                          const DraftTarget& target, bool with_weights) {
  const EngineOptions own{.model = settings.model,
                          .revision = settings.revision,
                          .download_dir = options.download_dir,
                          .load_format = options.load_format == "dummy" ? "dummy" : "auto",
                          .quantization = settings.quantization};
  try {
    const Checkpoint draft = read_checkpoint(own, locate_checkpoint(own, with_weights));
    require_fit_to_draft(draft, target);
    if (!with_weights) return {};
    const std::shared_ptr<const Weights> weights = open_weights(own, draft, target.weight_dtype);
    return {"draft_model", settings.scheduling,
            model_drafting(draft.config, weights, settings.scheduling.max_drafts),
            least_weight_bytes(*weights, draft.config, target.weight_dtype, options.quantization)};
  } catch (const SetupError& error) {
    throw SetupError(fmt::format("{} cannot be the draft model: {}", settings.model, error.what()));
  }
}

std::optional<Drafting> choose_drafting(const EngineOptions& options, const DraftTarget& target,
                                        bool with_weights) {
  const bool is_asked_for = !options.speculative_config.empty();
  if (is_asked_for && target.config.pooler)
    throw SetupError("--speculative-config is given, but the model does not generate text");
  if (!options.speculation || target.config.pooler || !(is_asked_for || target.is_on_cpu))
    return std::nullopt;
  const SpeculationSettings settings = read_speculation(options);
  const Speculation& scheduling = settings.scheduling;
  if (settings.method == SpeculationSettings::Method::draft_model)
    return load_draft_model(options, settings, target, with_weights);
  if (settings.method == SpeculationSettings::Method::mtp)
    return Drafting{"mtp", scheduling, mtp_drafting(target.config, scheduling.max_drafts)};
  return Drafting{"ngram", scheduling, lookup_drafting(settings.lookup)};
}

}  // namespace

std::optional<Drafting> load_drafting(const EngineOptions& options, const DraftTarget& target) {
  return choose_drafting(options, target, true);
}

void check_drafting(const EngineOptions& options, const DraftTarget& target) {
  choose_drafting(options, target, false);
}

}  // namespace troupe
