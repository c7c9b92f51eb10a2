#include "text/syntax/pattern.hpp"

#include <algorithm>
#include <utility>

#include "text/syntax/arguments_mender.hpp"

namespace troupe {
namespace {

using PartKind = PatternPart::Kind;

PatternPart take_part(std::string_view& pattern) {
  constexpr std::string_view spaces = " \n";
  PatternPart part{PartKind::text, pattern.substr(0, pattern.find_first_of(" \n$", 1))};
  if (is_json_space(pattern.front()))
    part = {PartKind::space, pattern.substr(0, pattern.find_first_not_of(spaces))};
  for (const PatternPart& field : {PatternPart{PartKind::name, "$name"},
                                   {PartKind::id, "$id"},
                                   {PartKind::number, "$number"}}) {
    if (pattern.starts_with(field.text)) part = {field.kind, pattern.substr(0, field.text.size())};
  }
  pattern.remove_prefix(part.text.size());
  return part;
}

/// `rest` is the pattern after the field.
std::size_t field_size(PartKind kind, std::string_view text, std::string_view rest) {
  constexpr std::string_view brackets = "<>[]{}()\"";
  const auto belongs = [&](char byte) {
    if (kind == PartKind::number) return byte >= '0' && byte <= '9';
    return static_cast<unsigned char>(byte) > ' ' && brackets.find(byte) == brackets.npos &&
           !rest.starts_with(byte);
  };
  return std::ranges::find_if_not(text, belongs) - text.begin();
}

}  // namespace

std::vector<PatternPart> parts_of(std::string_view pattern) {
  std::vector<PatternPart> parts;
  while (!pattern.empty()) parts.push_back(take_part(pattern));
  return parts;
}

std::vector<std::string_view> starts_of(const ArgumentSyntax& arguments) {
  if (!arguments.open.empty()) return {arguments.open};
  return {arguments.before_key, arguments.close};
}

PatternMatch match_pattern(std::string_view pattern, std::string_view text) {
  PatternMatch match{PatternMatch::Extent::partial};
  while (!pattern.empty()) {
    const PatternPart part = take_part(pattern);
    if (part.kind == PartKind::space) continue;
    while (!text.empty() && is_json_space(text.front())) text.remove_prefix(1);
    if (text.empty()) return match;
    std::size_t size = part.text.size();
    if (part.kind == PartKind::text) {
      if (!part.text.starts_with(text.substr(0, size))) return {};
      if (text.size() < size) return match;
    } else {
      size = field_size(part.kind, text, trimmed(pattern));
      if (size == 0 || size > max_bare_name_bytes) return {};
      if (part.kind == PartKind::name) match.name = text.substr(0, size);
      if (part.kind == PartKind::number) match.number = text.substr(0, size);
    }
    text.remove_prefix(size);
  }
  match.extent = text.empty() ? PatternMatch::Extent::whole : PatternMatch::Extent::none;
  return match;
}

std::string fill_pattern(std::string_view pattern, std::string_view name, std::string_view number) {
  std::string text;
  for (const PatternPart& part : parts_of(pattern)) {
    if (part.kind == PartKind::text) text += part.text;
    if (part.kind == PartKind::name) text += name;
    if (part.kind == PartKind::number || part.kind == PartKind::id) text += number;
  }
  return text;
}

std::string bytes_not_in_keys(const ArgumentSyntax& arguments) {
  const bool is_tagged = arguments.kind == ArgumentSyntax::Kind::tagged;
  return std::string(is_tagged ? "" : ",(){}<\"'") + arguments.after_key.front();
}

}  // namespace troupe
