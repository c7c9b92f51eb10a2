// Reads the fields of a chat that say whether its replies call tools and reason.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <boost/json/value.hpp>

#include "api/chat/chat_options.hpp"
#include "api/chat/message_format.hpp"
#include "api/field.hpp"
#include "core/request.hpp"

namespace troupe {

enum class ToolChoice : std::uint8_t { none, automatic, required, named };

/// What a request says about tools, in any dialect.
struct ToolUse {
  boost::json::array tools;  ///< Each as `parse_tool` gives it.
  ToolChoice choice = ToolChoice::automatic;
  bool parallel_calls = true;
  std::string name;  ///< Of a named tool.
  std::optional<Field> name_field;

  void name_tool(const Field& field);
};

/// OpenAI's three words, or any object, which the caller is to read a name from.
ToolChoice parse_tool_choice(const Field& choice);

/// `request` has its chat. It gets its `reply_format`, and any constraint that its tools ask for.
MessageFormat parse_message_format(const Field& body, ToolUse use, const ChatOptions& options,
                                   Request& request);

}  // namespace troupe
