#include "core/request.hpp"

#include "core/support/overloaded.hpp"

namespace troupe {
namespace {

std::int64_t size_of(const ChatMessage& message) {
  std::size_t size = sizeof message + message.role.size() + message.other_fields_json.size();
  if (message.content) size += message.content->size();
  if (message.parts) {
    for (const std::string& part : *message.parts) size += sizeof(std::string) + part.size();
  }
  return static_cast<std::int64_t>(size);
}

}  // namespace

std::int64_t Prompt::size_bytes() const {
  const std::int64_t own =
      std::visit(Overloaded{[](const std::string& text) { return std::ssize(text); },
                            [](const std::vector<TokenId>& tokens) {
                              return std::ssize(tokens) * std::int64_t{sizeof(TokenId)};
                            },
                            [](const Chat& chat) {
                              auto size = std::ssize(chat.variables_json);
                              for (const ChatMessage& message : chat.messages)
                                size += size_of(message);
                              return size;
                            }},
                 content);
  return own + (second_text ? std::ssize(*second_text) : 0) + std::ssize(pair_variables_json) +
         (next ? next->size_bytes() : 0);
}

}  // namespace troupe
