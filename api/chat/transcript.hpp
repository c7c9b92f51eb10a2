// Builds a chat from a dialect whose history is a run of blocks or items.
#pragma once

#include <string>
#include <string_view>

#include <boost/json/value.hpp>

#include "core/chat.hpp"

namespace troupe {

/// The chat is the one that a chat completion with the same messages would give.
class Transcript {
 public:
  explicit Transcript(int max_nesting) : max_nesting_(max_nesting) {}

  /// Starts a message.
  void begin(std::string_view role);
  /// Starts one unless the last has this role.
  void speak_as(std::string_view role);
  /// Starts the message of a tool.
  void begin_result(std::string_view call_id);

  // These add to the last message.
  void add_text(std::string_view text);
  void add_reasoning(std::string_view text);
  /// `arguments` is an object, or its text.
  void add_call(std::string_view id, std::string_view name, boost::json::value arguments);

  /// With `may_continue`, the reply goes on from an assistant's text that ends the chat.
  Chat finish(bool may_continue) &&;

 private:
  void end_message();

  int max_nesting_;
  Chat chat_;
  // Of the last message, which is not in the chat yet.
  std::string role_;
  boost::json::object fields_;
  boost::json::array texts_;
  boost::json::array calls_;
  std::string reasoning_;
};

}  // namespace troupe
