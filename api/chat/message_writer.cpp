#include "api/chat/message_writer.hpp"

#include <utility>

#include <boost/json/value.hpp>

#include "api/random_id.hpp"
#include "text/prompt_tail.hpp"
#include "text/tokenizer.hpp"

namespace troupe {
namespace {

namespace json = boost::json;

/// A template may open the reasoning itself, or close it to turn it off.
ReasoningStart start_after(std::span<const TokenId> prompt, ReasoningStart usual,
                           const Tokenizer& tokenizer) {
  if (usual == ReasoningStart::content || ends_with_marker(tokenizer, prompt, reasoning_closer))
    return ReasoningStart::content;
  return ends_with_marker(tokenizer, prompt, reasoning_opener) ? ReasoningStart::reasoning : usual;
}

json::array calls_json(std::span<const CallDelta> calls, bool is_delta) {
  json::array entries;
  for (const CallDelta& call : calls) {
    json::object entry;
    json::object function;
    if (is_delta) entry["index"] = call.index;
    if (call.name) {
      entry["id"] = random_call_id();
      entry["type"] = "function";
      function["name"] = *call.name;
    }
    function["arguments"] = call.arguments;
    entry["function"] = std::move(function);
    entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace

MessageWriter::MessageWriter(const MessageFormat& format, const Tokenizer& tokenizer,
                             std::span<const TokenId> prompt)
    : format_(format),
      is_plain_(!format.calls && format.reasoning == ReasoningStart::content),
      reasoning_(start_after(prompt, format.reasoning, tokenizer), format.calls) {
  if (format.calls) calls_.emplace(*format.calls, format.parallel_calls);
  if (format.calls && format.calls->may_trail) trailing_.emplace(format.tool_names);
}

json::object MessageWriter::whole(std::string_view text) {
  json::object message = write(text, true, false);
  message.emplace("content", nullptr);
  if (format_.reasoning != ReasoningStart::content) message.emplace("reasoning", nullptr);
  return message;
}

json::object MessageWriter::delta(std::string_view text, bool is_last) {
  return write(text, is_last, true);
}

json::object MessageWriter::write(std::string_view text, bool is_last, bool is_delta) {
  auto [reasoning, rest] = reasoning_.push(text, is_last);
  auto [content, calls] = split_calls(std::move(rest), is_last);
  has_parts_ = has_parts_ || !reasoning.empty() || !calls.empty();

  json::object message;
  if (!std::exchange(has_started_, true)) {
    message["role"] = "assistant";
    content.insert(0, format_.echo);
  }
  if (!content.empty() || is_plain_ || (is_last && !has_parts_)) message["content"] = content;
  if (!reasoning.empty() && format_.include_reasoning) message["reasoning"] = reasoning;
  if (!calls.empty()) message["tool_calls"] = calls_json(calls, is_delta);
  return message;
}

CallSplitter::Result MessageWriter::split_calls(std::string text, bool is_last) {
  if (!calls_) return {std::move(text)};
  CallSplitter::Result result = calls_->push(text, is_last);
  if (!trailing_) return result;
  result.content = trailing_->push(result.content);
  if (calls_->has_calls()) {  // A model that marks its calls means the rest as content.
    result.content += trailing_->release();
    trailing_.reset();
  } else if (is_last) {
    auto [content, calls] = trailing_->finish();
    if (!format_.parallel_calls && !calls.empty()) calls.resize(1);
    has_trailing_calls_ = !calls.empty();
    result = {result.content + content, std::move(calls)};
  }
  return result;
}

std::string_view MessageWriter::name_of_finish(FinishReason reason) const {
  const bool has_called = reason == FinishReason::stop &&
                          (has_trailing_calls_ || (calls_ && calls_->has_whole_calls()));
  return has_called && !format_.is_named_call ? "tool_calls" : name_of(reason);
}

bool has_special_tags(const MessageFormat& format, const Tokenizer& tokenizer) {
  const auto is_special = [&](std::string_view tag) {
    const std::optional<TokenId> token = tokenizer.find(tag);
    return token && tokenizer.is_special(*token);
  };
  const bool has_reasoning = format.reasoning != ReasoningStart::content;
  return (has_reasoning && (is_special(reasoning_opener) || is_special(reasoning_closer))) ||
         (format.calls && (is_special(format.calls->opener) || is_special(format.calls->closer)));
}

}  // namespace troupe
