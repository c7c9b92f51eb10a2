#include "text/syntax/syntax.hpp"

#include <algorithm>

namespace troupe {
namespace {

template <class Syntax>
const Syntax* find_by_name(std::span<const Syntax> syntaxes, std::string_view name) {
  const auto found = std::ranges::find_if(
      syntaxes, [&](const Syntax& syntax) { return std::ranges::count(syntax.names, name) > 0; });
  return found == syntaxes.end() ? nullptr : &*found;
}

template <class Syntax>
const Syntax* find_by_signs(std::span<const Syntax> syntaxes, std::string_view source) {
  const auto is_shown = [&](std::string_view sign) { return source.find(sign) != source.npos; };
  const auto found = std::ranges::find_if(syntaxes, [&](const Syntax& syntax) {
    return !syntax.signs.empty() && std::ranges::all_of(syntax.signs, is_shown);
  });
  return found == syntaxes.end() ? nullptr : &*found;
}

}  // namespace

const CallSyntax* find_call_syntax(std::string_view name) {
  return find_by_name(call_syntaxes(), name);
}

const ReasoningSyntax* find_reasoning_syntax(std::string_view name) {
  return find_by_name(reasoning_syntaxes(), name);
}

const CallSyntax* detect_call_syntax(std::string_view chat_template) {
  return find_by_signs(call_syntaxes(), chat_template);
}

const ReasoningSyntax* detect_reasoning_syntax(std::string_view chat_template) {
  return find_by_signs(reasoning_syntaxes(), chat_template);
}

}  // namespace troupe
