#include "core/request.hpp"

#include "core/support/overloaded.hpp"

namespace troupe {

std::int64_t Prompt::size_bytes() const {
  return std::visit(Overloaded{[](const std::string& text) { return std::ssize(text); },
                               [](const std::vector<TokenId>& tokens) {
                                 return std::ssize(tokens) * std::int64_t{sizeof(TokenId)};
                               },
                               [](const Chat& chat) {
                                 auto size = std::ssize(chat.variables_json);
                                 for (const ChatMessage& message : chat.messages) {
                                   size += std::int64_t{sizeof message} + std::ssize(message.role) +
                                           std::ssize(message.other_fields_json);
                                   if (message.content) size += std::ssize(*message.content);
                                 }
                                 return size;
                               }},
                    content);
}

}  // namespace troupe
