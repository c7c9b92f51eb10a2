#include "api/anthropic/history_parsing.hpp"

#include <string>
#include <utility>

#include <boost/json/value.hpp>

#include "api/chat/transcript.hpp"

namespace troupe::anthropic {
namespace {

std::string type_of(const Field& block) {
  return *block.required()["type"].required().string();
}

/// False for a list of blocks. Null is an empty text.
bool is_plain(const Field& content) {
  if (!content || content.json().is_string()) return true;
  if (!content.json().is_array()) content.expect("a string or a list of blocks");
  return false;
}

/// `kinds` lists the types that the block could have had.
std::string text_of(const Field& block, std::string_view kinds) {
  const std::string type = type_of(block);
  if (type == "tool_reference") return *block["tool_name"].required().string();
  if (type != "text") block["type"].expect(kinds);
  return *block["text"].required().string();
}

void add_texts(const Field& content, Transcript& transcript) {
  if (is_plain(content)) return transcript.add_text(content.string().value_or(""));
  for (const Field& block : content.elements())
    transcript.add_text(text_of(block, "text or tool_reference"));
}

void add_system_blocks(const Field& blocks, Transcript& transcript) {
  transcript.speak_as("system");
  for (const Field& block : blocks.elements()) {
    if (const std::string type = type_of(block); type != "tool_addition" && type != "tool_removal")
      transcript.add_text(text_of(block, "text, tool_addition or tool_removal"));
  }
}

/// Templates expect results straight after the calls, so they go first.
void add_user_blocks(const Field& blocks, Transcript& transcript) {
  if (blocks.size() == 0) transcript.speak_as("user");
  for (const Field& block : blocks.elements()) {
    if (type_of(block) != "tool_result") continue;
    transcript.begin_result(*block["tool_use_id"].required().string());
    add_texts(block["content"], transcript);
  }
  for (const Field& block : blocks.elements()) {
    if (type_of(block) == "tool_result") continue;
    transcript.speak_as("user");
    transcript.add_text(text_of(block, "text or tool_result"));
  }
}

void add_assistant_blocks(const Field& blocks, Transcript& transcript) {
  transcript.speak_as("assistant");
  for (const Field& block : blocks.elements()) {
    const std::string type = type_of(block);
    if (type == "thinking") {
      transcript.add_reasoning(*block["thinking"].required().string());
    } else if (type == "tool_use") {
      const std::string id = *block["id"].required().string();
      const Field input = block["input"];
      transcript.add_call(id, *block["name"].required().string(),
                          input ? input.json() : boost::json::value());
    } else if (type != "redacted_thinking") {  // Which only its writer can read.
      transcript.add_text(text_of(block, "text, thinking, redacted_thinking or tool_use"));
    }
  }
}

void add_message(const Field& message, Transcript& transcript) {
  const std::string role = *message.required()["role"].required().string();
  if (role != "user" && role != "assistant" && role != "system")
    message["role"].expect(R"("user", "assistant" or "system")");
  const Field content = message["content"].required();
  if (is_plain(content)) {
    transcript.speak_as(role);
    transcript.add_text(*content.string());
  } else if (role == "user") {
    add_user_blocks(content, transcript);
  } else if (role == "assistant") {
    add_assistant_blocks(content, transcript);
  } else {
    add_system_blocks(content, transcript);
  }
}

}  // namespace

Chat parse_history(const Field& body, int max_nesting) {
  Transcript transcript(max_nesting);
  transcript.begin("system");
  add_texts(body["system"], transcript);
  const Field messages = body["messages"].required();
  for (const Field& message : messages.elements()) add_message(message, transcript);
  Chat chat = std::move(transcript).finish(/*may_continue=*/true);
  if (messages.size() == 0 || chat.messages.empty()) messages.fail("must not be empty");
  return chat;
}

}  // namespace troupe::anthropic
