#include "api/openai/reply_writer.hpp"

#include <ctime>
#include <utility>

#include <boost/json/value.hpp>

#include "api/openai/logprobs_json.hpp"
#include "api/openai/text_offsets.hpp"
#include "core/support/json.hpp"
#include "core/support/overloaded.hpp"
#include "core/support/utf8.hpp"
#include "metrics/record_json.hpp"

namespace troupe {
namespace {

namespace json = boost::json;

json::object usage(std::int64_t prompt_tokens, std::int64_t output_tokens) {
  return {{"prompt_tokens", prompt_tokens},
          {"completion_tokens", output_tokens},
          {"total_tokens", prompt_tokens + output_tokens}};
}

json::object usage(const RequestRecord& record, const ReplyOptions& options) {
  json::object out = usage(record.prompt_tokens, record.timeline.output_tokens);
  if (options.include_cached_tokens) {
    out["prompt_tokens_details"].emplace_object()["cached_tokens"] = record.cached_tokens;
  } else if (!options.stream) {
    out["prompt_tokens_details"] = nullptr;
  }
  return out;
}

std::string text_of(std::span<const ChoiceOutput> outputs) {
  std::string text;
  for (const ChoiceOutput& output : outputs) text += output.text;
  return text;
}

void append_scored(std::vector<ScoredToken>& tokens, std::span<const ChoiceOutput> outputs) {
  for (const ChoiceOutput& output : outputs) {
    if (output.token) tokens.push_back({*output.token, &output.logprobs.value()});
  }
}

json::value to_json(const StopReason& reason) {
  return std::visit(Overloaded{[](std::monostate) { return json::value(); },
                               [](const auto& value) { return json::value(value); }},
                    reason);
}

}  // namespace

ReplyWriter::ReplyWriter(ReplyOptions options, const Tokenizer& tokenizer, PromptTokens prompts)
    : options_(std::move(options)),
      tokenizer_(tokenizer),
      prompts_(std::move(prompts)),
      created_(std::time(nullptr)),
      progress_(prompts_.size() * options_.n) {}

std::string ReplyWriter::whole(std::vector<std::vector<ChoiceOutput>> choices,
                               const RequestRecord& record) {
  json::object rest;
  if (options_.endpoint == Endpoint::chat) add_prompt_details(rest, choices.at(0).at(0));
  rest["usage"] = usage(record, options_);
  add_metrics(rest, record);

  JsonObjectWriter reply;
  reply.add_members(envelope());
  reply.add_array("choices", choices.size(),
                  [&](std::size_t index) { return choice(std::exchange(choices[index], {})); });
  reply.add_members(rest);
  return std::move(reply).finish();
}

json::object ReplyWriter::chunk(const ChoiceOutput& output) {
  const bool is_first = output.index == 0 && !progress_[0].has_started;
  json::object reply = envelope();
  reply["choices"].emplace_array().push_back(choice({&output, 1}));
  if (is_first && options_.endpoint == Endpoint::chat) add_prompt_details(reply, output);
  if (options_.continuous_usage_stats) {
    reply["usage"] = usage(std::ssize(prompt_of(output.index)), progress_[output.index].num_tokens);
  }
  return reply;
}

json::object ReplyWriter::usage_chunk(const RequestRecord& record) const {
  json::object reply = envelope();
  reply["choices"].emplace_array();
  reply["usage"] = usage(record, options_);
  add_metrics(reply, record);
  return reply;
}

void ReplyWriter::add_metrics(json::object& reply, const RequestRecord& record) const {
  if (!options_.include_metrics) return;
  json::object metrics = metrics_object(record);
  if (!options_.include_cached_tokens) hide_cached_tokens(metrics);
  reply["metrics"] = std::move(metrics);
}

/// The members that come before the choices.
json::object ReplyWriter::envelope() const {
  const char* chat_object = options_.stream ? "chat.completion.chunk" : "chat.completion";
  json::object reply(8);
  reply["id"] = options_.id;
  reply["object"] = options_.endpoint == Endpoint::chat ? chat_object : "text_completion";
  reply["created"] = created_;
  reply["model"] = options_.model;
  return reply;
}

/// The next outputs of one choice: all of them, or one for a chunk.
json::object ReplyWriter::choice(std::span<const ChoiceOutput> outputs) {
  const ChoiceOutput& last = outputs.back();
  json::object out(8);
  out["index"] = last.index;
  if (options_.endpoint == Endpoint::chat) {
    add_chat_message(out, outputs);
  } else {
    add_completion(out, outputs);
  }
  Progress& progress = progress_[last.index];
  json::value& finish_reason = out["finish_reason"];
  if (const auto reason = last.finish_reason)
    finish_reason = progress.message ? progress.message->name_of_finish(*reason) : name_of(*reason);
  out["stop_reason"] = to_json(last.stop_reason);

  progress.has_started = true;
  json::array* token_ids = options_.return_token_ids ? &out["token_ids"].emplace_array() : nullptr;
  for (const ChoiceOutput& output : outputs) {
    if (!output.token) continue;
    ++progress.num_tokens;
    if (token_ids != nullptr) token_ids->emplace_back(*output.token);
  }
  return out;
}

void ReplyWriter::add_completion(json::object& out, std::span<const ChoiceOutput> outputs) {
  const ChoiceOutput& first = outputs.front();
  Progress& progress = progress_[first.index];
  std::string text;
  std::vector<ScoredToken> scored;
  if (options_.echo && !progress.has_started) {
    const std::optional<std::string>& given = options_.prompt_texts[first.index / options_.n];
    text = given ? *given : tokenizer_.decode(prompt_of(first.index));
    if (options_.logprobs && first.prompt_logprobs) {
      scored = scored_prompt(prompt_of(first.index), *first.prompt_logprobs);
      const auto offsets = text_offsets(text, prompt_of(first.index), tokenizer_);
      for (std::size_t i = 0; i < scored.size(); ++i) scored[i].text_offset = offsets.at(i);
      progress.text_offset = count_character_starts(text);
    }
  }
  out["text"] = text + text_of(outputs);
  out["logprobs"] = nullptr;
  if (options_.logprobs) {
    const auto num_echoed = std::ssize(scored);
    append_scored(scored, outputs);
    for (ScoredToken& token : std::span(scored).subspan(num_echoed)) {
      token.text_offset = progress.text_offset;
      if (!options_.skip_special_tokens || !tokenizer_.is_special(token.token))
        progress.text_offset += count_character_starts(tokenizer_.token_bytes(token.token));
    }
    out["logprobs"] = completion_logprobs(tokenizer_, scored, *options_.logprobs);
  }
  if (!progress.has_started) add_prompt_details(out, first);
}

void ReplyWriter::add_chat_message(json::object& out, std::span<const ChoiceOutput> outputs) {
  const ChoiceOutput& last = outputs.back();
  std::optional<MessageWriter>& message = progress_[last.index].message;
  if (!message) message.emplace(options_.message);
  if (options_.stream) {
    out["delta"] = message->delta(last);
  } else {
    out["message"] = message->whole(outputs);
  }
  out["logprobs"] = nullptr;
  if (!options_.logprobs) return;
  std::vector<ScoredToken> scored;
  append_scored(scored, outputs);
  out["logprobs"] = chat_logprobs(tokenizer_, scored);
}

void ReplyWriter::add_prompt_details(json::object& out, const ChoiceOutput& first) const {
  const std::vector<TokenId>& prompt = prompt_of(first.index);
  if (options_.return_token_ids)
    out["prompt_token_ids"] = json::array(prompt.begin(), prompt.end());
  if (options_.prompt_logprobs && first.prompt_logprobs) {
    out["prompt_logprobs"] = prompt_logprobs(
        tokenizer_, scored_prompt(prompt, *first.prompt_logprobs), *options_.prompt_logprobs);
  }
}

}  // namespace troupe
