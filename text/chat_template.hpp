// Turns a conversation into a prompt with a model's Jinja template, as transformers does.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/chat.hpp"
#include "core/request_limits.hpp"

namespace troupe {

class ChatTemplate {
 public:
  /// Throws a SetupError with the line of a syntax error or the name of an unsupported construct.
  /// An empty template is refused too. `tool_source` takes its place for a chat whose variables
  /// have `tools`; if it cannot be used, only such chats are refused. `max_nesting` bounds the
  /// blocks and brackets of both, their macro calls, and the JSON of each chat.
  ChatTemplate(std::string_view source, const std::map<std::string, std::string>& special_tokens,
               const std::optional<std::string>& tool_source = std::nullopt,
               int max_nesting = RequestLimits{}.max_nesting);
  ChatTemplate(ChatTemplate&&) noexcept;
  ChatTemplate& operator=(ChatTemplate&&) noexcept;
  ~ChatTemplate();

  /// Thread-safe. Throws a RequestError if the template refuses the conversation, fails on it, or
  /// passes a bound on nesting, steps or size.
  std::string render(const Chat& chat) const;

  /// The same, but first fits the chat to what the template can read: its roles, and content as a
  /// string or as parts. It also refuses a chat whose text the template would still leave out.
  std::string render_fitted(const Chat& chat) const;

  /// Whether the template is made to write only some messages, such as the last, or none. Then what
  /// it leaves out is no reason to refuse a chat.
  bool picks_messages() const;

 private:
  struct Impl;
  std::unique_ptr<const Impl> impl_;
};

}  // namespace troupe
