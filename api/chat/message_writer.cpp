#include "api/chat/message_writer.hpp"

#include <utility>

#include <boost/json/value.hpp>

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
      entry["id"] = call.id;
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

json::object MessageWriter::whole(std::span<const ChoiceOutput> outputs) {
  json::object message = write(outputs, true, false);
  for (const char* key :
       {"content", "refusal", "annotations", "audio", "function_call", "reasoning"})
    message.emplace(key, nullptr);
  return message;
}

json::object MessageWriter::delta(const ChoiceOutput& output) {
  return write({&output, 1}, output.finish_reason.has_value(), true);
}

json::object MessageWriter::write(std::span<const ChoiceOutput> outputs, bool is_last,
                                  bool is_delta) {
  auto [reasoning, content, calls] = splitter_.push(outputs, is_last, is_delta);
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

std::string_view MessageWriter::name_of_finish(FinishReason reason) const {
  const bool has_called = reason == FinishReason::stop && splitter_.has_whole_calls();
  return has_called && !format_.is_named_call ? "tool_calls" : name_of(reason);
}

}  // namespace troupe
