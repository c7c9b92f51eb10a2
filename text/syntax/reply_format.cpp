#include "text/syntax/reply_format.hpp"

#include <algorithm>
#include <initializer_list>

namespace troupe {
namespace {

bool is_in_any(std::string_view token, std::initializer_list<std::string_view> texts) {
  return std::ranges::any_of(texts,
                             [&](std::string_view text) { return text.find(token) != text.npos; });
}

bool is_call_marker(const CallSyntax& syntax, std::string_view token) {
  const ArgumentSyntax& arguments = syntax.arguments;
  return is_in_any(token, {syntax.opener, syntax.closer, arguments.before_key, arguments.after_key,
                           arguments.after_value, arguments.close, arguments.quote}) ||
         std::ranges::any_of(syntax.forms, [&](const CallForm& form) {
           return is_in_any(token, {form.lead, form.head, form.tail});
         });
}

bool is_reasoning_marker(const ReasoningSyntax& syntax, std::string_view token) {
  if (is_in_any(token, {syntax.opener, syntax.closer})) return true;
  const std::optional<ChannelSyntax>& channels = syntax.channels;
  return channels && (is_in_any(token, {channels->start, channels->call_end}) ||
                      std::ranges::any_of(channels->answers, [&](std::string_view header) {
                        return is_in_any(token, {header});
                      }));
}

}  // namespace

bool ReplyFormat::call_ends_reasoning() const {
  return calls != nullptr && !calls->opener.empty() && calls->place != CallPlace::start &&
         !reasoning->channels;
}

bool ReplyFormat::is_marker(std::string_view token) const {
  if (token.empty()) return false;
  return (calls != nullptr && is_call_marker(*calls, token)) ||
         (start != ReasoningStart::content && is_reasoning_marker(*reasoning, token));
}

bool leaves_open(const ReasoningSyntax& syntax, std::string_view message) {
  const std::size_t opener = message.rfind(syntax.opener);
  return opener != message.npos && message.find(syntax.closer, opener) == message.npos;
}

}  // namespace troupe
