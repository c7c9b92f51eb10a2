#include "model/checkpoint/generation_config.hpp"

#include <algorithm>
#include <limits>
#include <span>

#include "model/checkpoint/json_fields.hpp"

namespace troupe {
namespace {

constexpr std::string_view file_name = "generation_config.json";
constexpr int max_int = std::numeric_limits<int>::max();

void add_end_tokens(const JsonFields& fields, std::vector<TokenId>& tokens) {
  const boost::json::value* value = fields.find("eos_token_id");
  if (value == nullptr) return;
  using Values = std::span<const boost::json::value>;
  for (const auto& id : value->is_array() ? Values(value->get_array()) : Values(value, 1)) {
    if (!id.is_int64() || id.get_int64() > max_int) {
      fields.refuse("eos_token_id", "it must be a token id or a list of them");
    }
    // Some checkpoints write -1 for none.
    if (id.get_int64() >= 0) tokens.push_back(static_cast<TokenId>(id.get_int64()));
  }
}

std::optional<float> read_positive(const JsonFields& fields, const char* key, double max) {
  const std::optional<float> value = fields.number(key, 0, max);
  if (value == 0.0F) fields.refuse(key, "it must be above 0");
  return value;
}

}  // namespace

std::vector<TokenId> parse_end_tokens(std::string_view generation_config_json,
                                      std::string_view config_json) {
  std::vector<TokenId> ends;
  add_end_tokens({generation_config_json, file_name}, ends);
  const JsonFields model(config_json, "config.json");
  add_end_tokens(model, ends);
  if (const auto text = model.object("text_config")) add_end_tokens(*text, ends);
  std::ranges::sort(ends);
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  return ends;
}

SamplingRules parse_sampling_defaults(std::string_view generation_config_json) {
  const JsonFields fields(generation_config_json, file_name);
  SamplingRules rules;
  rules.temperature = fields.number("temperature", 0, 100).value_or(rules.temperature);
  rules.top_p = read_positive(fields, "top_p", 1).value_or(rules.top_p);
  rules.top_k = std::max(fields.integer("top_k", -1, max_int).value_or(rules.top_k), 0);
  rules.min_p = fields.number("min_p", 0, 1).value_or(rules.min_p);
  rules.repetition_penalty =
      read_positive(fields, "repetition_penalty", 100).value_or(rules.repetition_penalty);
  rules.presence_penalty = fields.number("presence_penalty", -2, 2).value_or(0);
  rules.frequency_penalty = fields.number("frequency_penalty", -2, 2).value_or(0);
  return rules;
}

OutputDefaults parse_output_defaults(std::string_view generation_config_json) {
  const JsonFields fields(generation_config_json, file_name);
  return {.max_tokens = fields.integer("max_new_tokens", 1, max_int),
          .skip_special_tokens = fields.flag("skip_special_tokens").value_or(true)};
}

}  // namespace troupe
