#include "api/openai/completion_writer.hpp"

#include <ctime>
#include <utility>

#include <boost/json/value.hpp>

#include "api/openai/text_offsets.hpp"
#include "core/support/overloaded.hpp"
#include "core/support/utf8.hpp"
#include "metrics/record_json.hpp"

namespace troupe {
namespace {

namespace json = boost::json;

json::object token_counts(std::int64_t prompt_tokens, std::int64_t output_tokens) {
  return {{"prompt_tokens", prompt_tokens},
          {"completion_tokens", output_tokens},
          {"total_tokens", prompt_tokens + output_tokens}};
}

void add_chunk(std::string& events, std::string_view data) {
  events.append("data: ").append(data).append("\n\n");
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

CompletionWriter::CompletionWriter(ReplyOptions options, ReplyStyle style,
                                   const Tokenizer& tokenizer)
    : options_(std::move(options)),
      style_(std::move(style)),
      tokenizer_(tokenizer),
      names_{tokenizer, options_.tokens_as_ids.value_or(false)} {}

std::string CompletionWriter::whole(const PromptTokens& prompts,
                                    std::vector<std::vector<ChoiceOutput>> choices,
                                    const RequestRecord& record) {
  begin(prompts);
  json::object details;
  if (options_.endpoint == Endpoint::chat) add_prompt_details(details, choices.at(0).at(0));
  // vLLM sends these, and some clients read them.
  for (const char* key : {"service_tier", "kv_transfer_params", "ec_transfer_params"})
    details[key] = nullptr;

  JsonObjectWriter reply = envelope_;
  reply.add_array("choices", choices.size(), [&](std::size_t index) {
    json::object out = choice(std::exchange(choices[index], {}));
    if (options_.return_weight_versions)
      out["weight_versions"] = weight_versions_array(record.choices.at(index));
    return out;
  });
  reply.add_members(details);
  reply.add_members(closing_members(record, true));
  return std::move(reply).finish();
}

std::string CompletionWriter::begin(const PromptTokens& prompts) {
  prompts_ = prompts;
  num_open_ = prompts.size() * options_.n;
  progress_.reserve(num_open_);
  while (progress_.size() < num_open_)
    progress_.push_back({ReasoningCounter(options_.message.reply.get(), tokenizer_)});
  const char* chat_object = options_.stream ? "chat.completion.chunk" : "chat.completion";
  envelope_.add_members(
      {{"id", options_.id},
       {"object", options_.endpoint == Endpoint::chat ? chat_object : "text_completion"},
       {"created", std::time(nullptr)},
       {"model", style_.model}});
  return {};
}

std::string CompletionWriter::write(std::span<const ChoiceOutput> outputs) {
  std::string events;
  for (const ChoiceOutput& output : outputs) {
    JsonObjectWriter next = chunk(output);
    if (output.finish_reason && --num_open_ == 0 && !options_.include_usage) {
      last_chunk_ = std::move(next);
    } else {
      add_chunk(events, std::move(next).finish());
    }
  }
  return events;
}

std::string CompletionWriter::end(const RequestRecord& record) {
  std::string events;
  if (record.outcome == FinishReason::error) {
    if (last_chunk_) add_chunk(events, std::move(*last_chunk_).finish());
    add_chunk(events, to_json_text(error_object(500, failure_message(record))));
  } else {
    JsonObjectWriter last = last_chunk_.value_or(envelope_);
    if (!last_chunk_) last.add_members({{"choices", json::array()}});
    last.add_members(closing_members(record, options_.include_usage));
    add_chunk(events, std::move(last).finish());
  }
  add_chunk(events, "[DONE]");
  return events;
}

JsonObjectWriter CompletionWriter::chunk(const ChoiceOutput& output) {
  const bool is_first = output.index == 0 && !progress_[0].has_started;
  JsonObjectWriter reply = envelope_;
  reply.add_array("choices", 1, [&](std::size_t) { return choice({&output, 1}); });
  json::object rest;
  if (is_first && options_.endpoint == Endpoint::chat) add_prompt_details(rest, output);
  if (options_.continuous_usage_stats) {
    const Progress& progress = progress_[output.index];
    json::object counts = token_counts(std::ssize(prompt_of(output.index)), progress.num_tokens);
    add_reasoning_tokens(counts, {&progress, 1});
    rest["usage"] = std::move(counts);
  }
  reply.add_members(rest);
  return reply;
}

/// What a whole reply or the last chunk ends with.
json::object CompletionWriter::closing_members(const RequestRecord& record, bool with_usage) const {
  json::object members{{"system_fingerprint", nullptr}};
  if (!record.system_fingerprint.empty()) members["system_fingerprint"] = record.system_fingerprint;
  if (with_usage) members["usage"] = usage(record);
  style_.add_metrics(members, record);
  return members;
}

json::object CompletionWriter::usage(const RequestRecord& record) const {
  json::object out = token_counts(record.prompt_tokens, record.timeline.output_tokens);
  if (style_.include_cached_tokens) {
    out["prompt_tokens_details"] = {{"cached_tokens", record.cached_tokens},
                                    {"created_cache_tokens", record.stored_tokens}};
  }
  add_reasoning_tokens(out, progress_);
  if (options_.stream) return out;
  for (const char* key : {"prompt_tokens_details", "completion_tokens_details"})
    out.emplace(key, nullptr);
  return out;
}

void CompletionWriter::add_reasoning_tokens(json::object& usage,
                                            std::span<const Progress> choices) const {
  if (!options_.message.reply || options_.message.reply->reasoning == nullptr) return;
  std::int64_t count = 0;
  for (const Progress& progress : choices) count += progress.reasoning.count();
  usage["completion_tokens_details"].emplace_object()["reasoning_tokens"] = count;
}

/// The next outputs of one choice: all of them, or one for a chunk.
json::object CompletionWriter::choice(std::span<const ChoiceOutput> outputs) {
  const ChoiceOutput& last = outputs.back();
  json::object out(12);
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
  if (!options_.stream) out["routed_experts"] = nullptr;
  json::value& listed = out["token_ids"];
  json::array* token_ids = options_.return_token_ids ? &listed.emplace_array() : nullptr;
  for (const ChoiceOutput& output : outputs) {
    if (!output.token) continue;
    ++progress.num_tokens;
    progress.reasoning.add(output);
    if (token_ids != nullptr) token_ids->emplace_back(*output.token);
  }
  return out;
}

void CompletionWriter::add_completion(json::object& out, std::span<const ChoiceOutput> outputs) {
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
    out["logprobs"] = completion_logprobs(names_, scored, *options_.logprobs);
  }
  out["prompt_token_ids"] = nullptr;
  if (!progress.has_started) add_prompt_details(out, first);
}

void CompletionWriter::add_chat_message(json::object& out, std::span<const ChoiceOutput> outputs) {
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
  out["logprobs"] = chat_logprobs(names_, scored);
}

void CompletionWriter::add_prompt_details(json::object& out, const ChoiceOutput& first) const {
  const std::vector<TokenId>& prompt = prompt_of(first.index);
  out["prompt_token_ids"] = nullptr;
  if (!options_.stream) out["prompt_logprobs"] = nullptr;
  if (options_.endpoint == Endpoint::chat) out["prompt_text"] = nullptr;
  if (options_.return_prompt_text) out["prompt_text"] = tokenizer_.decode(prompt);
  if (options_.return_token_ids)
    out["prompt_token_ids"] = json::array(prompt.begin(), prompt.end());
  if (options_.prompt_logprobs && first.prompt_logprobs) {
    out["prompt_logprobs"] = prompt_logprobs(
        tokenizer_, scored_prompt(prompt, *first.prompt_logprobs), *options_.prompt_logprobs);
  }
}

}  // namespace troupe
