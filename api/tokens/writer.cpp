#include "api/tokens/writer.hpp"

#include <ctime>

#include <boost/json/value.hpp>

#include "api/openai/logprobs_json.hpp"
#include "core/support/json.hpp"
#include "core/support/overloaded.hpp"
#include "metrics/record_json.hpp"

namespace troupe::tokens {
namespace {

namespace json = boost::json;

std::string event_of(const json::object& data) {
  return "data: " + to_json_text(data) + "\n\n";
}

json::object ranked(const Candidate& candidate, const json::value& rank) {
  return {{"token_id", candidate.token}, {"logprob", candidate.logprob}, {"rank", rank}};
}

/// As in vLLM, the drawn token is the first of the alternatives.
json::object logprobs_of(const Logprobs& logprobs, bool are_ranked) {
  json::object entry = ranked(logprobs.chosen, logprobs.rank);
  json::array top;
  top.push_back(entry);
  for (int rank = 0; const Candidate& other : logprobs.top) {
    ++rank;
    if (other.token != logprobs.chosen.token)
      top.push_back(ranked(other, are_ranked ? json::value(rank) : json::value()));
  }
  entry["top_logprobs"] = std::move(top);
  return entry;
}

}  // namespace

std::string Writer::whole(const PromptTokens& prompts,
                          std::vector<std::vector<ChoiceOutput>> choices,
                          const RequestRecord& record) {
  begin(prompts);
  json::object members = envelope();
  members["model"] = style_.model;
  members["created"] = std::time(nullptr);
  json::value& scores = members["prompt_logprobs"];
  if (const auto& scored = choices.at(0).at(0).prompt_logprobs; scored) {
    scores = prompt_logprobs(tokenizer_, scored_prompt(*prompt_, *scored),
                             settings_.prompt_logprobs.value_or(0));
  }
  JsonObjectWriter reply;
  reply.add_members(members);
  reply.add_array("choices", choices.size(), [&](std::size_t index) {
    json::object entry = choice(std::exchange(choices[index], {}));
    entry["weight_versions"] = weight_versions_array(record.choices.at(index));
    return entry;
  });
  reply.add_members(closing_members(record));
  return std::move(reply).finish();
}

std::string Writer::begin(const PromptTokens& prompts) {
  prompt_ = prompts.at(0);
  return {};
}

std::string Writer::write(std::span<const ChoiceOutput> outputs) {
  std::string events;
  for (const ChoiceOutput& output : outputs) {
    json::object chunk = envelope();
    chunk["choices"].emplace_array().push_back(choice({&output, 1}));
    events += event_of(chunk);
  }
  return events;
}

std::string Writer::end(const RequestRecord& record) {
  std::string events;
  if (record.outcome == FinishReason::error) {
    events = event_of(error_object(500, failure_message(record)));
  } else if (settings_.include_usage) {
    json::object chunk = envelope();
    chunk["choices"] = json::array();
    for (const auto& [key, value] : closing_members(record)) chunk[key] = value;
    events = event_of(chunk);
  }
  return events + "data: [DONE]\n\n";
}

json::object Writer::envelope() {
  json::object members{
      {"request_id", settings_.id}, {"output_mode", "tokens"}, {"prompt_token_ids", nullptr}};
  if (std::exchange(settings_.return_prompt, false))
    members["prompt_token_ids"] = json::array(prompt_->begin(), prompt_->end());
  return members;
}

json::object Writer::choice(std::span<const ChoiceOutput> outputs) const {
  json::array ids;
  json::array content;
  for (const ChoiceOutput& output : outputs) {
    if (!output.token) continue;
    ids.emplace_back(*output.token);
    if (output.logprobs)
      content.push_back(logprobs_of(*output.logprobs, settings_.are_alternatives_ranked));
  }
  const ChoiceOutput& last = outputs.back();
  json::object out{{"index", last.index},
                   {"logprobs", nullptr},
                   {"finish_reason", nullptr},
                   {"routed_experts", nullptr},
                   {"sampling_mask", nullptr}};
  out["token_ids"] = std::move(ids);
  if (settings_.has_logprobs) out["logprobs"].emplace_object()["content"] = std::move(content);
  if (last.finish_reason) out["finish_reason"] = name_of(*last.finish_reason);
  out["stop_reason"] = std::visit(Overloaded{[](std::monostate) { return json::value(); },
                                             [](const auto& value) { return json::value(value); }},
                                  last.stop_reason);
  return out;
}

json::object Writer::closing_members(const RequestRecord& record) const {
  json::object usage{{"prompt_tokens", record.prompt_tokens},
                     {"completion_tokens", record.timeline.output_tokens},
                     {"total_tokens", record.prompt_tokens + record.timeline.output_tokens},
                     {"prompt_tokens_details", nullptr}};
  if (style_.include_cached_tokens)
    usage["prompt_tokens_details"].emplace_object()["cached_tokens"] = record.cached_tokens;
  json::object members;
  members["usage"] = std::move(usage);
  members["system_fingerprint"] = record.system_fingerprint;
  style_.add_metrics(members, record);
  return members;
}

}  // namespace troupe::tokens
