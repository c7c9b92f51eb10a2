#include "text/syntax/named_call_reader.hpp"

#include <utility>

#include "text/syntax/literal_reader.hpp"
#include "text/syntax/pattern.hpp"
#include "text/syntax/tagged_reader.hpp"

namespace troupe {

bool NamedCallReader::read(char byte) {
  return reader_ ? reader_->read(byte, arguments_) : read_head(byte);
}

void NamedCallReader::finish() {
  if (reader_) reader_->finish(arguments_);
}

bool NamedCallReader::has_whole_arguments() const {
  return is_closed() && is_json_object(arguments_);
}

std::string NamedCallReader::take_arguments() {
  return arguments_.substr(std::exchange(num_taken_, arguments_.size()));
}

bool NamedCallReader::read_head(char byte) {
  if (is_json_space(byte) && !head_.empty() && is_json_space(head_.back())) return true;
  head_ += byte;
  const CallSyntax& syntax = *format_.calls;
  bool may_match = false;
  for (const CallForm& form : syntax.forms) {
    if (form.is_object()) continue;
    for (const std::string_view start : starts_of(syntax.arguments)) {
      const std::string pattern =
          std::string(is_first_ ? form.start : "").append(form.head).append(start);
      const PatternMatch match = match_pattern(pattern, head_);
      may_match = may_match || match.extent == PatternMatch::Extent::partial;
      if (match.extent != PatternMatch::Extent::whole) continue;
      name_ = match.name;
      id_ = fill_pattern(syntax.id, match.name, match.number);
      begin_arguments(start);
      return true;
    }
  }
  return may_match;
}

void NamedCallReader::begin_arguments(std::string_view start) {
  const ArgumentSyntax& syntax = format_.calls->arguments;
  static const ParameterTypes unknown;
  const auto tool = format_.tools.find(name_);
  const ParameterTypes& parameters = tool == format_.tools.end() ? unknown : tool->second;
  if (syntax.kind == ArgumentSyntax::Kind::tagged) {
    reader_ = std::make_unique<TaggedReader>(syntax, parameters);
  } else {
    reader_ = std::make_unique<LiteralReader>(syntax, parameters);
  }
  for (const char byte : start) reader_->read(byte, arguments_);
}

}  // namespace troupe
