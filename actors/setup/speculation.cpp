#include "actors/setup/speculation.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <string_view>

#include <fmt/format.h>

#include "core/error.hpp"
#include "core/support/json_file.hpp"
#include "model/checkpoint/json_fields.hpp"
#include "model/drafting/corpus.hpp"

namespace troupe {
namespace {

using Method = SpeculationSettings::Method;

constexpr int most_drafts = 64;
constexpr int default_network_drafts = 5;
constexpr int any_count = std::numeric_limits<int>::max();

constexpr auto speculation_keys = std::to_array<std::string_view>(
    {"method", "model", "revision", "quantization", "num_speculative_tokens",
     "num_speculative_tokens_per_batch_size", "prompt_lookup_min", "prompt_lookup_max",
     "suffix_decoding_max_tree_depth", "suffix_decoding_max_cached_requests",
     "rejection_sample_method", "use_heterogeneous_vocab", "parallel_drafting",
     // These tune what Troupe measures or does not have, and change no result.
     "suffix_decoding_max_spec_factor", "suffix_decoding_min_token_prob", "draft_sample_method",
     "draft_tensor_parallel_size", "max_model_len", "enforce_eager", "code_revision", "moe_backend",
     "attention_backend", "kv_cache_dtype", "disable_padded_drafter_batch", "disable_by_batch_size",
     "use_local_argmax_reduction", "enable_adaptive_verification", "draft_load_config"});

void require_known_speculation(const JsonFields& fields) {
  for (const auto& member : fields.members()) {
    const std::string_view key = member.key();
    if (fields.find(key) == nullptr || std::ranges::count(speculation_keys, key) > 0) continue;
    throw SetupError(fmt::format(
        "--speculative-config has the key {}, which Troupe does not know; the main ones "
        "are method, model and num_speculative_tokens",
        key_in_path(key)));
  }
  const std::string rejection = fields.text("rejection_sample_method").value_or("standard");
  if (rejection != "standard" && rejection != "block")
    fields.refuse("rejection_sample_method", "Troupe accepts only drafts that change no token");
  for (const char* key : {"use_heterogeneous_vocab", "parallel_drafting"}) {
    if (fields.flag(key).value_or(false)) fields.refuse(key, "only false is supported");
  }
}

/// As in vLLM, a `model` with no `method` is a draft model, unless it is called ngram.
Method read_draft_method(const JsonFields& fields, const std::string& model) {
  const bool names_model = !model.empty() && model != "ngram" && model != "[ngram]";
  const std::string name = fields.text("method").value_or(names_model ? "draft_model" : "ngram");
  if (name == "ngram" || name == "ngram_gpu" || name == "suffix") return Method::lookup;
  if (name == "mtp" || name.ends_with("_mtp")) return Method::mtp;
  if (name != "draft_model")
    fields.refuse("method", "it must be ngram, suffix, draft_model or mtp");
  if (!names_model) fields.refuse("method", "no `model` names the draft model");
  return Method::draft_model;
}

void read_draft_caps(const JsonFields& fields, Speculation& scheduling) {
  if (const auto limit = fields.integer("disable_by_batch_size", 1, any_count - 1))
    scheduling.caps.push_back({*limit + 1, any_count, 0});
  const char* key = "num_speculative_tokens_per_batch_size";
  const boost::json::value* ranges = fields.find(key);
  if (ranges == nullptr) return;
  const char* rule = "it must be a list of [first batch size, last batch size, tokens]";
  if (!ranges->is_array()) fields.refuse(key, rule);
  for (const boost::json::value& range : ranges->get_array()) {
    const std::vector<int> numbers =
        JsonFields(boost::json::object{{key, range}}, "--speculative-config: ")
            .integers(key, 0, any_count);
    if (numbers.size() != 3 || numbers[0] < 1 || numbers[1] < numbers[0]) fields.refuse(key, rule);
    scheduling.caps.push_back({numbers[0], numbers[1], numbers[2]});
  }
}

LookupOptions read_lookup(const JsonFields& fields) {
  LookupOptions lookup;
  const int longest = fields.integer("prompt_lookup_max", 1, any_count).value_or(any_count);
  lookup.min_match =
      std::min(fields.integer("prompt_lookup_min", 1, longest).value_or(1), Corpus::max_match);
  if (const auto depth = fields.integer("suffix_decoding_max_tree_depth", 1, any_count))
    lookup.max_drafts = std::min(lookup.max_drafts, *depth);
  lookup.shares_outputs = fields.integer("suffix_decoding_max_cached_requests", 0, any_count) != 0;
  return lookup;
}

}  // namespace

SpeculationSettings read_speculation(const EngineOptions& options) {
  const std::string& config = options.speculative_config;
  if (!config.empty() && !options.speculation)
    throw SetupError("--speculative-config cannot go with --no-speculation; leave one of them out");
  const JsonFields fields(config.empty() ? "{}" : config, "--speculative-config");
  require_known_speculation(fields);
  SpeculationSettings settings{.lookup = read_lookup(fields),
                               .model = fields.text("model").value_or(""),
                               .revision = fields.text("revision").value_or("main"),
                               .quantization = fields.text("quantization").value_or("")};
  settings.method = read_draft_method(fields, settings.model);
  const bool is_lookup = settings.method == Method::lookup;
  const std::optional<int> count = fields.integer("num_speculative_tokens", 1, most_drafts);
  settings.scheduling.is_fixed = count.has_value();
  settings.scheduling.max_drafts = settings.lookup.max_drafts =
      count.value_or(is_lookup ? settings.lookup.max_drafts : default_network_drafts);
  read_draft_caps(fields, settings.scheduling);
  if (settings.method == Method::mtp && !settings.model.empty() && settings.model != options.model)
    fields.refuse("model", "an MTP head must be in the model's own checkpoint");
  return settings;
}

}  // namespace troupe
