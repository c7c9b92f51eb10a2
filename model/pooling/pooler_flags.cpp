#include "model/pooling/pooler_flags.hpp"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <limits>

#include <fmt/format.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "model/checkpoint/json_fields.hpp"

namespace troupe {
namespace {

using Choices = std::initializer_list<std::string_view>;

constexpr auto pooler_keys =
    std::to_array<std::string_view>({"task", "pooling_type", "seq_pooling_type", "tok_pooling_type",
                                     "use_activation", "dimensions", "logit_mean", "logit_sigma"});

void require_flag_among(std::string_view flag, std::string_view value, Choices choices) {
  if (std::ranges::count(choices, value) > 0) return;
  throw SetupError(fmt::format("{} is {}, but it must be one of {}", flag, quote(value),
                               fmt::join(choices, ", ")));
}

/// Empty if it is absent.
std::string read_choice(const JsonFields& fields, const char* key, Choices choices) {
  const std::optional<std::string> value = fields.text(key);
  if (value && std::ranges::count(choices, *value) == 0)
    fields.refuse(key, fmt::format("it must be one of {}", fmt::join(choices, ", ")));
  return value.value_or("");
}

void require_known_keys(const JsonFields& fields) {
  for (const auto& member : fields.members()) {
    const std::string_view key = member.key();
    if (member.value().is_null() || std::ranges::count(pooler_keys, key) > 0) continue;
    if (key == "enable_flash_late_interaction") continue;  // It only chooses a kernel.
    if (key == "enable_chunked_processing" && !fields.flag(key).value()) continue;
    fields.refuse(key, key == "normalize" ? "that setting is now called use_activation"
                                          : fmt::format("the supported settings are {}",
                                                        fmt::join(pooler_keys, ", ")));
  }
}

void read_pooling_type(const JsonFields& fields, PoolerFlags& flags) {
  const std::string either = read_choice(fields, "pooling_type", {"CLS", "LAST", "MEAN", "ALL"});
  const std::string of_prompt = read_choice(fields, "seq_pooling_type", {"CLS", "LAST", "MEAN"});
  const std::string of_tokens = read_choice(fields, "tok_pooling_type", {"ALL"});
  if (!either.empty() && !(of_prompt + of_tokens).empty())
    fields.refuse("pooling_type", "it cannot go with seq_pooling_type or tok_pooling_type");
  const std::string& type = either.empty() ? of_prompt : either;
  if (type == "CLS") flags.summary = Summary::first;
  if (type == "LAST") flags.summary = Summary::last;
  if (type == "MEAN") flags.summary = Summary::mean;
  if (type == "ALL" || (type.empty() && !of_tokens.empty())) flags.is_by_token = true;
}

void read_task(const JsonFields& fields, PoolerFlags& flags) {
  const std::string task =
      read_choice(fields, "task", {"embed", "classify", "token_embed", "token_classify"});
  if (task.empty()) return;
  const bool classifies = task.ends_with("classify");
  if (flags.classifies.value_or(classifies) != classifies)
    fields.refuse("task", "--convert asks for another");
  flags.classifies = classifies;
  flags.is_by_token = task.starts_with("token_");
}

void read_pooler_config(const JsonFields& fields, PoolerFlags& flags) {
  constexpr double most = 1e30;
  require_known_keys(fields);
  read_pooling_type(fields, flags);
  read_task(fields, flags);
  flags.use_activation = fields.flag("use_activation");
  flags.dimensions = fields.integer("dimensions", 1, std::numeric_limits<int>::max());
  flags.logit_mean = fields.number("logit_mean", -most, most);
  flags.logit_sigma = fields.number("logit_sigma", -most, most);
  if (flags.logit_sigma == 0.0F) fields.refuse("logit_sigma", "the scores are divided by it");
  flags.has_pooler_config = !fields.members().empty();
}

}  // namespace

PoolerFlags parse_pooler_flags(std::string_view runner, std::string_view convert,
                               std::string_view pooler_config) {
  require_flag_among("--runner", runner, {"auto", "generate", "pooling"});
  require_flag_among("--convert", convert, {"auto", "none", "embed", "classify"});
  PoolerFlags flags;
  if (runner != "auto") flags.pools = runner == "pooling";
  if (convert == "embed" || convert == "classify") {
    if (runner == "generate")
      throw SetupError(fmt::format("--convert {} cannot go with --runner generate", convert));
    flags.pools = true;
    flags.classifies = convert == "classify";
  }
  if (!pooler_config.empty()) read_pooler_config({pooler_config, "--pooler-config"}, flags);
  return flags;
}

}  // namespace troupe
