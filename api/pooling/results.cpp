#include "api/pooling/results.hpp"

#include <ctime>
#include <utility>

#include <boost/algorithm/string/replace.hpp>
#include <fmt/core.h>

#include "api/openai/dialect.hpp"
#include "core/support/check.hpp"
#include "core/support/json.hpp"
#include "text/tokenizer_config.hpp"

namespace troupe::pooling {

namespace json = boost::json;

const Pooled& Results::pooled(std::size_t index) const {
  TROUPE_CHECK(choices[index].size() == 1 && choices[index].front().pooled != nullptr);
  return *choices[index].front().pooled;
}

json::object Results::token_counts() const {
  return {{"prompt_tokens", record.prompt_tokens},
          {"total_tokens", record.prompt_tokens + record.timeline.output_tokens}};
}

std::string Results::list(std::size_t size,
                          const std::function<void(std::size_t, json::object&)>& fill) const {
  JsonObjectWriter reply;
  reply.add_members({{"id", record.id},
                     {"object", "list"},
                     {"created", std::time(nullptr)},
                     {"model", style.model}});
  reply.add_array("data", size, [&](std::size_t index) {
    json::object entry{{"index", index}};
    fill(index, entry);
    return entry;
  });
  json::object usage = token_counts();
  usage["completion_tokens"] = record.timeline.output_tokens;
  usage["prompt_tokens_details"] = nullptr;
  json::object closing;
  closing["usage"] = std::move(usage);
  style.add_metrics(closing, record);
  reply.add_members(closing);
  return std::move(reply).finish();
}

std::string WholeWriter::whole(const PromptTokens& /*prompts*/,
                               std::vector<std::vector<ChoiceOutput>> choices,
                               const RequestRecord& record) {
  return body({std::move(choices), record, style_});
}

Context context_of(const Serving& serving) {
  return {serving.tokenizer, serving.limits, serving.chat, serving.tokenizer_config->task_prompts,
          serving.id_header};
}

RequestError about_inputs(const RequestError& error, std::string_view field,
                          std::string_view remedy) {
  const bool is_prompt = error.field() == "prompt";
  std::string message = error.what();
  boost::replace_first(message, "use /v1/completions", "send text");
  if (message.starts_with("prompt ")) message = "a " + message;
  if (error.reason() == RejectReason::too_long && (is_prompt || error.field() == "messages"))
    message += fmt::format("; {}", remedy);
  return with_overflow_code(
      reworded(error, is_prompt ? std::string(field) : error.field(), message));
}

}  // namespace troupe::pooling
