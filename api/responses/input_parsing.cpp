#include "api/responses/input_parsing.hpp"

#include <string>
#include <utility>

#include <boost/json/value.hpp>

#include "api/chat/transcript.hpp"
#include "api/responses/tool_parsing.hpp"

namespace troupe::responses {
namespace {

namespace json = boost::json;

std::string text_of_part(const Field& part) {
  if (part.required().json().is_string()) return *part.string();
  const std::string type = part["type"].string().value_or("text");
  if (type == "refusal") return *part["refusal"].required().string();
  if (type != "input_text" && type != "output_text" && type != "text")
    part["type"].expect("a kind of text (input_text, output_text, text or refusal)");
  return *part["text"].required().string();
}

void add_content(const Field& content, Transcript& transcript) {
  if (content && content.json().is_string()) return transcript.add_text(*content.string());
  if (content && !content.json().is_array()) content.expect("a string or a list of text parts");
  for (const Field& part : content.elements()) transcript.add_text(text_of_part(part));
}

/// A summary stands in for text that is missing. Only its writer can read `encrypted_content`.
void add_reasoning(const Field& item, Transcript& transcript) {
  transcript.speak_as("assistant");
  const Field parts = item["content"].is_on() ? item["content"] : item["summary"];
  for (const Field& part : parts.elements())
    transcript.add_reasoning(*part.required()["text"].required().string());
}

void add_call(const Field& item, bool is_custom, Transcript& transcript) {
  const std::string id = *item["call_id"].required().string();
  const std::string space = item["namespace"].string().value_or("");
  json::value arguments;
  if (is_custom) {
    arguments.emplace_object()["input"] = item["input"].string().value_or("");
  } else if (const Field given = item["arguments"]) {
    arguments = given.json();
  }
  transcript.speak_as("assistant");
  transcript.add_call(id, function_name(space, *item["name"].required().string()),
                      std::move(arguments));
}

void add_message(const Field& item, bool follows_message, Transcript& transcript) {
  const std::string role = *item["role"].required().string();
  if (role != "user" && role != "assistant" && role != "system" && role != "developer")
    item["role"].expect(R"("user", "assistant", "system" or "developer")");
  if (item["tool_calls"].is_on()) item["tool_calls"].fail("must be sent as function_call items");
  if (role == "assistant" && !follows_message) {
    transcript.speak_as(role);
  } else {
    transcript.begin(role);
  }
  add_content(role == "assistant" ? item["content"] : item["content"].required(), transcript);
}

/// Says whether the last is an unfinished message.
bool add_items(const Field& items, Transcript& transcript) {
  bool follows_message = false;
  bool is_unfinished = false;
  for (const Field& item : items.elements()) {
    const std::string type = item.required()["type"].string().value_or("message");
    if (type == "message") {
      add_message(item, follows_message, transcript);
    } else if (type == "reasoning") {
      add_reasoning(item, transcript);
    } else if (type == "function_call" || type == "custom_tool_call") {
      add_call(item, type == "custom_tool_call", transcript);
    } else if (type == "function_call_output" || type == "custom_tool_call_output") {
      transcript.begin_result(*item["call_id"].required().string());
      add_content(item["output"].required(), transcript);
    } else if (type == "item_reference") {
      item.fail("refers to a stored item, but this server stores none; send the item itself");
    } else {
      item["type"].expect(
          "message, reasoning, function_call, custom_tool_call or the output of a call");
    }
    follows_message = type == "message";
    const std::optional<std::string> status = item["status"].string();
    is_unfinished = follows_message && (status == "incomplete" || status == "in_progress");
  }
  return is_unfinished;
}

}  // namespace

Chat parse_input(const Field& body, int max_nesting) {
  Transcript transcript(max_nesting);
  transcript.begin("system");
  transcript.add_text(body["instructions"].string().value_or(""));
  const Field input = body["input"].required();
  bool is_unfinished = false;
  if (input.json().is_string()) {
    transcript.begin("user");
    transcript.add_text(*input.string());
  } else {
    if (!input.json().is_array()) input.expect("a string or a list of items");
    is_unfinished = add_items(input, transcript);
  }
  Chat chat = std::move(transcript).finish(is_unfinished);
  if (chat.messages.empty()) input.fail("must not be empty");
  return chat;
}

}  // namespace troupe::responses
