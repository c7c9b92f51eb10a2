#include "api/chat/message_writer.hpp"

#include <utility>

#include <boost/json/value.hpp>

#include "api/random_id.hpp"

namespace troupe {
namespace {

namespace json = boost::json;

json::array calls_json(std::span<const CallDelta> calls, bool is_delta) {
  json::array entries;
  for (const CallDelta& call : calls) {
    json::object entry;
    json::object function;
    if (is_delta) entry["index"] = call.index;
    if (call.name) {
      entry["id"] = call.id.empty() ? random_call_id() : call.id;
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

MessageWriter::MessageWriter(const MessageFormat& format) : format_(format) {
  if (!format.reply || format.reply->calls == nullptr) return;
  const ReplyFormat& reply = *format.reply;
  calls_.emplace(reply);
  if (reply.calls->place == CallPlace::bare && !reply.calls_only_at_start())
    trailing_.emplace(reply);
}

json::object MessageWriter::whole(std::span<const ChoiceOutput> outputs) {
  json::object message = write(outputs, true, false);
  message.emplace("content", nullptr);
  if (format_.reply && format_.reply->reasoning != nullptr) message.emplace("reasoning", nullptr);
  return message;
}

json::object MessageWriter::delta(const ChoiceOutput& output) {
  return write({&output, 1}, output.finish_reason.has_value(), true);
}

json::object MessageWriter::write(std::span<const ChoiceOutput> outputs, bool is_last,
                                  bool is_delta) {
  std::string reasoning;
  std::string rest;
  for (const ChoiceOutput& output : outputs) {
    reasoning.append(output.text, 0, output.reasoning_bytes);
    rest.append(output.text, output.reasoning_bytes);
  }
  auto [content, calls] = split_calls(std::move(rest), is_last);
  has_parts_ = has_parts_ || !reasoning.empty() || !calls.empty();

  json::object message;
  const bool is_first = !std::exchange(has_started_, true);
  if (is_first) {
    message["role"] = "assistant";
    content.insert(0, format_.echo);
  }
  const bool needs_content = !format_.reply || (is_delta && format_.deltas_have_content) ||
                             (is_first && format_.always_has_content) || (is_last && !has_parts_);
  if (!content.empty() || needs_content) message["content"] = content;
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
    if (!format_.reply->parallel_calls && !calls.empty()) calls.resize(1);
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

}  // namespace troupe
