#include "tools/bench/reply_reader.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>

#include <boost/json/monotonic_resource.hpp>
#include <boost/json/parse.hpp>
#include <fmt/core.h>

#include "core/support/json.hpp"
#include "core/support/utf8.hpp"

namespace troupe::bench {
namespace {

namespace json = boost::json;

/// For a value that may be absent, or no object.
const json::value* find(const json::value* value, std::string_view key) {
  return value != nullptr && value->is_object() ? find_member(value->get_object(), key) : nullptr;
}

std::optional<std::int64_t> count_of(const json::value* value) {
  if (value == nullptr) return std::nullopt;
  json::error_code error;
  const int count = value->to_number<int>(error);
  if (!error && count >= 0) return count;
  throw std::runtime_error("the reply has a count or an index of " + quote(to_json_text(*value)));
}

bool is_filled(const json::value* value) {
  if (value == nullptr) return false;
  if (value->is_array()) return !value->get_array().empty();
  return value->is_string() && !value->get_string().empty();
}

/// A token may have no text. But an empty chunk that only opens or closes a choice is no token.
bool has_output(const json::value& entry, bool is_last) {
  if (is_filled(find(&entry, "text"))) return true;
  const json::value* delta = find(&entry, "delta");
  for (const char* key : {"content", "reasoning", "reasoning_content", "tool_calls"}) {
    if (is_filled(find(delta, key))) return true;
  }
  return !is_last && find(delta, "role") == nullptr;
}

/// Choices of one prompt may find it cached by each other, so the least is what came before them.
void keep_least(std::optional<std::int64_t>& least, std::optional<std::int64_t> count) {
  if (count) least = std::min(least.value_or(*count), *count);
}

void add_to(std::optional<std::int64_t>& sum, std::optional<std::int64_t> count) {
  if (count) sum = sum.value_or(0) + *count;
}

}  // namespace

std::string error_message(std::string_view body) {
  json::error_code ignored;
  const json::value parsed = json::parse(body, ignored);
  const json::value* error = find(&parsed, "error");
  for (const json::value* message : {find(error, "message"), error, find(&parsed, "message")}) {
    if (message != nullptr && message->is_string()) return quote(message->get_string());
  }
  return quote(to_valid_utf8(body));
}

void merge(Outcome& whole, Outcome part) {
  if (!whole.error.empty()) return;
  if (whole.num_choices == 0 || !part.error.empty()) {
    whole = std::move(part);
    return;
  }
  whole.first_token = std::min(whole.first_token, part.first_token);
  whole.end = std::max(whole.end, part.end);
  whole.num_choices += part.num_choices;
  whole.output_tokens += part.output_tokens;
  keep_least(whole.cached_tokens, part.cached_tokens);
  add_to(whole.accepted_drafts, part.accepted_drafts);
  whole.gaps_ms.insert(whole.gaps_ms.end(), part.gaps_ms.begin(), part.gaps_ms.end());
}

ReplyReader::ReplyReader(int num_choices, TimePoint start)
    : choices_(num_choices),
      outcome_{.start = start, .first_token = TimePoint::max(), .num_choices = num_choices} {}

int ReplyReader::feed(std::string_view bytes, TimePoint now) {
  const int before = num_chunks_;
  events_.feed(bytes, [this, now](std::string_view data) { read_event(data, now); });
  return num_chunks_ - before;
}

void ReplyReader::read_event(std::string_view data, TimePoint now) {
  if (data == "[DONE]") return;
  std::array<unsigned char, 4096> scratch;  // A token's event is parsed without allocating.
  json::monotonic_resource memory(scratch.data(), scratch.size());
  json::error_code error;
  const json::value event = json::parse(data, error, &memory);
  if (!event.is_object())
    throw std::runtime_error("an event is not a JSON object: " + error_message(data));
  if (find(&event, "error") != nullptr)
    throw std::runtime_error("the stream ended in an error: " + error_message(data));
  Choice* choice = nullptr;
  if (const json::value* entries = find(&event, "choices"); entries && entries->is_array()) {
    for (const json::value& entry : entries->get_array()) choice = &read_choice(entry, now);
  }
  if (const json::value* usage = find(&event, "usage")) read_usage(*usage, choice);
  // Its last chunk has these. With `timings_per_token` all do, as running totals.
  if (const auto count = count_of(find(find(&event, "timings"), "draft_n_accepted")))
    outcome_.accepted_drafts = std::max(outcome_.accepted_drafts.value_or(0), *count);
}

ReplyReader::Choice& ReplyReader::read_choice(const json::value& entry, TimePoint now) {
  const std::int64_t index = count_of(find(&entry, "index")).value_or(0);
  if (index >= std::ssize(choices_)) {
    throw std::runtime_error(
        fmt::format("the reply has a choice of index {}, but n is {}", index, choices_.size()));
  }
  Choice& choice = choices_[index];
  if (choice.has_ended) return choice;
  choice.has_ended = is_filled(find(&entry, "finish_reason"));
  const bool is_output = has_output(entry, choice.has_ended);
  if (is_output || choice.has_ended) {
    outcome_.first_token = std::min(outcome_.first_token, now);
    outcome_.end = now;
  }
  if (is_output) {
    ++num_chunks_;
    if (choice.last_output) outcome_.gaps_ms.push_back(1e3 * to_seconds(now - *choice.last_output));
    choice.last_output = now;
  }
  return choice;
}

/// The API counts all choices in one event that has none. llama-server counts each choice apart:
/// in its last chunk for completions, and in an event after it for chat.
void ReplyReader::read_usage(const json::value& usage, Choice* choice) {
  if (const auto count = count_of(find(&usage, "completion_tokens"))) {
    if (choice != nullptr) {
      choice->reported_tokens = count;
    } else {
      reported_tokens_ = reported_tokens_.value_or(0) + *count;
    }
  }
  keep_least(outcome_.prompt_tokens, count_of(find(&usage, "prompt_tokens")));
  keep_least(outcome_.cached_tokens,
             count_of(find(find(&usage, "prompt_tokens_details"), "cached_tokens")));
}

Outcome ReplyReader::finish() {
  const auto num_ended = std::ranges::count(choices_, true, &Choice::has_ended);
  if (num_ended < std::ssize(choices_)) {
    return {.error = fmt::format(
                "the stream ended with {} of {} choices finished{}", num_ended, choices_.size(),
                num_ended == 1 ? "; if the server lacks n, put ,split-n after its URL" : "")};
  }
  std::optional<std::int64_t> by_choices;
  for (const Choice& choice : choices_) {
    if (choice.reported_tokens) by_choices = by_choices.value_or(0) + *choice.reported_tokens;
  }
  outcome_.output_tokens = reported_tokens_.value_or(by_choices.value_or(num_chunks_));
  return std::move(outcome_);
}

}  // namespace troupe::bench
