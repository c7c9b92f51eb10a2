#include "api/chat/reasoning_splitter.hpp"

#include <utility>

namespace troupe {

ReasoningSplitter::ReasoningSplitter(ReasoningStart start)
    : needs_opener_(start == ReasoningStart::if_opened) {
  if (start == ReasoningStart::content) place_ = Place::rest;
  if (start == ReasoningStart::continued) place_ = Place::reasoning;
}

ReasoningSplitter::Result ReasoningSplitter::push(std::string_view text, bool is_last) {
  Result result;
  for (; !text.empty() && place_ != Place::rest; text.remove_prefix(1)) read(text.front(), result);
  result.rest += text;
  if (is_last && place_ == Place::start) leave_start(result);
  if (is_last) result.reasoning += std::exchange(held_, {});
  return result;
}

void ReasoningSplitter::read(char byte, Result& result) {
  if (place_ == Place::after_opener && byte != '\n') place_ = Place::reasoning;
  if (place_ == Place::after_closer && byte != '\n') place_ = Place::rest;
  if (place_ == Place::start) {
    read_start(byte, result);
  } else if (place_ == Place::reasoning) {
    read_reasoning(byte, result);
  } else if (place_ == Place::rest) {
    result.rest += byte;
  }
}

void ReasoningSplitter::read_start(char byte, Result& result) {
  held_ += byte;
  if (tag_size_ == 0 && (byte == ' ' || byte == '\n')) return;
  if (byte != reasoning_opener[tag_size_]) {
    leave_start(result);
  } else if (++tag_size_ == reasoning_opener.size()) {
    held_.clear();
    tag_size_ = 0;
    place_ = Place::after_opener;
  }
}

/// There is no opener, so what was held for one is read again.
void ReasoningSplitter::leave_start(Result& result) {
  place_ = needs_opener_ ? Place::rest : Place::after_opener;
  tag_size_ = 0;
  for (const char byte : std::exchange(held_, {})) read(byte, result);
}

void ReasoningSplitter::read_reasoning(char byte, Result& result) {
  if (tag_size_ > 0 && byte != reasoning_closer[tag_size_]) {
    result.reasoning += std::exchange(held_, {});
    tag_size_ = 0;
  }
  held_ += byte;
  if (byte != reasoning_closer[tag_size_]) {
    if (byte != '\n') result.reasoning += std::exchange(held_, {});
  } else if (++tag_size_ == reasoning_closer.size()) {
    held_.clear();
    place_ = Place::after_closer;
  }
}

}  // namespace troupe
