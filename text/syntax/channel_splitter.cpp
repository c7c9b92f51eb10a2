#include "text/syntax/channel_splitter.hpp"

#include <algorithm>
#include <utility>

#include "text/syntax/pattern.hpp"

namespace troupe {
namespace {

constexpr std::size_t max_header_bytes = 2 * max_bare_name_bytes;

/// The word after `marker`. Empty if the header has no such marker.
std::string_view word_after(std::string_view marker, std::string_view header) {
  const std::size_t place = header.find(marker);
  if (place == header.npos) return {};
  header.remove_prefix(place + marker.size());
  return header.substr(0, header.find_first_of(" \n<"));
}

/// What comes before any recipient, a function or not.
std::string_view any_recipient(const ChannelSyntax& syntax) {
  return syntax.recipient.substr(0, syntax.recipient.find('=') + 1);
}

}  // namespace

ChannelSplitter::ChannelSplitter(const ReplyFormat& format)
    : format_(format),
      syntax_(*format.reasoning->channels),
      place_(format.start == ReasoningStart::if_opened ? Place::header : Place::reasoning) {}

ReasoningReader::Result ChannelSplitter::push(std::string_view text, bool is_last) {
  Result result;
  for (const char byte : text) read(byte, result);
  if (is_last && place_ != Place::header) body_in(result) += std::exchange(held_, {});
  return result;
}

void ChannelSplitter::read(char byte, Result& result) {
  place_ == Place::header ? read_header(byte, result) : read_body(byte, result);
}

void ChannelSplitter::read_header(char byte, Result& result) {
  held_ += byte;
  const std::string_view header = trimmed(held_);
  const auto may_start = [&](std::string_view marker) {
    return marker.starts_with(header.substr(0, marker.size()));
  };
  if (held_.size() > max_header_bytes || !(may_start(syntax_.start) || may_start(syntax_.channel) ||
                                           may_start(any_recipient(syntax_)))) {
    place_ = Place::content;
    for (const char earlier : std::exchange(held_, {})) read(earlier, result);
  } else if (held_.ends_with(syntax_.body)) {
    end_header(result);
  }
}

void ChannelSplitter::end_header(Result& result) {
  const std::string header = std::exchange(held_, {});
  const bool is_reasoning = word_after(syntax_.channel, header) == syntax_.reasoning;
  std::string_view tool = word_after(syntax_.recipient, header);
  // A model may leave out the namespace. In its reasoning, such a name is that of a built-in tool.
  const std::string_view bare_name = word_after(any_recipient(syntax_), header);
  if (tool.empty() && !is_reasoning && format_.tools.contains(bare_name)) tool = bare_name;
  if (!tool.empty()) {
    place_ = Place::call;
    result.rest.append(syntax_.recipient).append(tool).append(syntax_.body);
    return;
  }
  place_ = is_reasoning ? Place::reasoning : Place::content;
  if (std::exchange(is_reasoning ? has_reasoning_ : has_content_, true)) body_in(result) += '\n';
}

void ChannelSplitter::read_body(char byte, Result& result) {
  const bool is_call = place_ == Place::call;
  const bool is_quoted = is_call && (quoted_.is_open() || byte == '"');
  if (is_quoted) quoted_.read(byte);
  held_ += byte;
  if (is_quoted || (place_ == Place::content && format_.has_fixed_content)) {
    body_in(result) += std::exchange(held_, {});
    return;
  }
  const std::string_view closer = format_.reasoning->closer;
  const std::string_view call_end = is_call ? syntax_.call_end : closer;
  if (held_ == closer || held_ == call_end) {
    held_.clear();
    place_ = Place::header;
  }
  for (; !closer.starts_with(held_) && !call_end.starts_with(held_); held_.erase(0, 1))
    body_in(result) += held_.front();
}

std::string& ChannelSplitter::body_in(Result& result) const {
  return place_ == Place::reasoning ? result.reasoning : result.rest;
}

}  // namespace troupe
