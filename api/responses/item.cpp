#include "api/responses/item.hpp"

#include <boost/json/value.hpp>

#include "api/random_id.hpp"
#include "core/support/json.hpp"
#include "text/syntax/arguments_mender.hpp"

namespace troupe::responses {

namespace json = boost::json;

Item::Item(const BlockEvent& opening, const ToolNames& tools)
    : kind(opening.kind), call_id(opening.call_id) {
  const char* prefix = kind == BlockKind::text ? "msg_" : "rs_";
  if (kind == BlockKind::call) {
    const auto found = tools.find(opening.text);
    tool = found == tools.end() ? ToolName{opening.text} : found->second;
    prefix = tool.is_custom ? "ctc_" : "fc_";
  }
  id = prefix + random_request_id();
}

std::string_view Item::subject() const {
  if (kind != BlockKind::call) return kind == BlockKind::text ? "output_text" : "reasoning_text";
  return tool.is_custom ? "custom_tool_call_input" : "function_call_arguments";
}

std::string_view Item::text_key() const {
  if (kind != BlockKind::call) return "text";
  return tool.is_custom ? "input" : "arguments";
}

std::string Item::shown_text() const {
  if (!tool.is_custom || !is_json_object(text)) return text;
  const json::value arguments = parse_json(text, max_arguments_depth);
  const json::value* input = find_member(arguments.as_object(), "input");
  return input != nullptr && input->is_string() ? std::string(input->get_string()) : text;
}

json::object Item::part(const TokenNames& names) const {
  json::object out{{"type", subject()}, {"text", text}};
  if (kind == BlockKind::text) {
    out["annotations"].emplace_array();
    out["logprobs"] = logprobs_list(names, logprobs);
  }
  return out;
}

json::object Item::outline() const {
  json::object out{{"id", id}, {"status", status}};
  if (kind == BlockKind::call) {
    out["type"] = tool.is_custom ? "custom_tool_call" : "function_call";
    out["call_id"] = call_id;
    out["name"] = tool.name;
    if (!tool.space.empty()) out["namespace"] = tool.space;
    out[text_key()] = shown_text();
    return out;
  }
  out["type"] = kind == BlockKind::text ? "message" : "reasoning";
  if (kind == BlockKind::text) out["role"] = "assistant";
  if (kind == BlockKind::reasoning) out["summary"].emplace_array();
  out["content"].emplace_array();
  return out;
}

json::object Item::to_json(const TokenNames& names) const {
  json::object out = outline();
  if (kind != BlockKind::call) out["content"].as_array().push_back(part(names));
  return out;
}

json::array logprobs_list(const TokenNames& names, std::span<const Logprobs> tokens) {
  json::array list;
  for (const Logprobs& token : tokens) list.push_back(logprobs_entry(names, token));
  return list;
}

}  // namespace troupe::responses
