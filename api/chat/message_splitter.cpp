#include "api/chat/message_splitter.hpp"

#include <utility>

#include "api/random_id.hpp"

namespace troupe {

MessageSplitter::MessageSplitter(const MessageFormat& format) : format_(format) {
  if (!format.reply || format.reply->calls == nullptr) return;
  const ReplyFormat& reply = *format.reply;
  calls_.emplace(reply);
  if (reply.calls->place == CallPlace::bare && !reply.calls_only_at_start())
    trailing_.emplace(reply);
}

MessageParts MessageSplitter::push(std::span<const ChoiceOutput> outputs, bool is_last,
                                   bool is_streamed) {
  std::string reasoning;
  std::string rest;
  for (const ChoiceOutput& output : outputs) {
    reasoning.append(output.text, 0, output.reasoning_bytes);
    rest.append(output.text, output.reasoning_bytes);
  }
  auto [content, calls] = split_calls(std::move(rest), is_last);
  for (CallDelta& call : calls) {
    if (call.name && call.id.empty()) call.id = random_call_id();
  }
  if (calls_ && format_.on_tool_parse && (is_streamed || is_last)) {
    const bool has_any = has_trailing_calls_ || calls_->has_calls();
    format_.on_tool_parse(is_streamed, is_streamed ? !calls.empty() : has_any);
  }
  return {std::move(reasoning), std::move(content), std::move(calls)};
}

CallSplitter::Result MessageSplitter::split_calls(std::string text, bool is_last) {
  if (!calls_) return {std::move(text)};
  CallSplitter::Result result = calls_->push(text, is_last);
  if (!trailing_) return result;
  result.content = trailing_->push(result.content);
  if (calls_->has_calls()) {  // A model that marks its calls means the rest as content.
    result.content += trailing_->release();
    trailing_.reset();
  } else if (is_last) {
    auto [content, calls] = trailing_->finish();
    if (!format_.reply->parallel_calls && !calls.empty()) calls.resize(1);
    has_trailing_calls_ = !calls.empty();
    result = {result.content + content, std::move(calls)};
  }
  return result;
}

}  // namespace troupe
