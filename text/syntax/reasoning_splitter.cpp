#include "text/syntax/reasoning_splitter.hpp"

#include <utility>

#include "text/syntax/arguments_mender.hpp"

namespace troupe {

ReasoningSplitter::ReasoningSplitter(const ReplyFormat& format)
    : format_(format),
      syntax_(*format.reasoning),
      place_(format.start == ReasoningStart::continued ? Place::reasoning : Place::start),
      call_opener_(format.call_ends_reasoning() ? format.calls->opener : "") {}

ReasoningSplitter::Result ReasoningSplitter::push(std::string_view text, bool is_last) {
  Result result;
  for (; !text.empty() && place_ != Place::rest; text.remove_prefix(1)) read(text.front(), result);
  result.rest += text;
  if (is_last && place_ == Place::start) leave_start(result);
  if (is_last && place_ == Place::call) end_in_call(result);
  if (is_last) result.reasoning += std::exchange(held_, {});
  return result;
}

bool ReasoningSplitter::is_stray_closer(std::string_view token) const {
  const bool is_unopened = place_ == Place::start && format_.start == ReasoningStart::if_opened;
  return (is_unopened || place_ == Place::after_closer || place_ == Place::rest) &&
         token == syntax_.closer;
}

void ReasoningSplitter::read(char byte, Result& result) {
  if (place_ == Place::after_opener && byte != '\n') place_ = Place::reasoning;
  if (place_ == Place::after_closer && byte != '\n') place_ = Place::rest;
  if (place_ == Place::start) {
    read_start(byte, result);
  } else if (place_ == Place::reasoning) {
    read_reasoning(byte, result);
  } else if (place_ == Place::call) {
    read_call(byte, result);
  } else if (place_ == Place::rest) {
    result.rest += byte;
  }
}

void ReasoningSplitter::read_start(char byte, Result& result) {
  held_ += byte;
  if (tag_size_ == 0 && (byte == ' ' || byte == '\n')) return;
  if (byte != syntax_.opener[tag_size_]) {
    leave_start(result);
  } else if (++tag_size_ == syntax_.opener.size()) {
    held_.clear();
    tag_size_ = 0;
    place_ = Place::after_opener;
  }
}

/// There is no opener, so what was held for one is read again.
void ReasoningSplitter::leave_start(Result& result) {
  place_ = format_.start == ReasoningStart::if_opened ? Place::rest : Place::after_opener;
  tag_size_ = 0;
  for (const char byte : std::exchange(held_, {})) read(byte, result);
}

void ReasoningSplitter::read_reasoning(char byte, Result& result) {
  held_ += byte;
  const std::string_view tag = std::string_view(held_).substr(held_.size() - ++tag_size_);
  if (tag == syntax_.closer) {
    held_.clear();
    place_ = Place::after_closer;
  } else if (tag == call_opener_ && !is_rereading_) {
    calls_.emplace(format_).push(call_opener_, false);
    place_ = Place::call;
  } else if (!syntax_.closer.starts_with(tag) && !call_opener_.starts_with(tag)) {
    const bool was_in_tag = std::exchange(tag_size_, 0) > 1;
    if (was_in_tag) held_.pop_back();
    if (was_in_tag || byte != '\n') result.reasoning += std::exchange(held_, {});
    if (was_in_tag) read_reasoning(byte, result);
  }
}

void ReasoningSplitter::read_call(char byte, Result& result) {
  held_ += byte;
  if (closer_) {
    if (!is_json_space(byte)) leave_call(result);
    return;
  }
  const bool has_text = !calls_->push({&byte, 1}, false).content.empty();
  if (has_text && !calls_->has_calls()) return leave_call(result);
  if (held_.ends_with(syntax_.closer) && !calls_->is_in_string())
    closer_ = held_.size() - syntax_.closer.size();
}

/// A broken draft may have hidden the closer in a string that never ends.
void ReasoningSplitter::end_in_call(Result& result) {
  calls_->push("", true);
  const bool has_closer = held_.find(syntax_.closer) != held_.npos;
  if (!(has_closer ? calls_->has_whole_calls() : calls_->has_calls())) return leave_call(result);
  held_.resize(closer_.value_or(held_.size()));
  result.rest += held_.substr(held_.find_first_not_of('\n'));
  held_.clear();
}

void ReasoningSplitter::leave_call(Result& result) {
  place_ = Place::reasoning;
  tag_size_ = 0;
  closer_.reset();
  is_rereading_ = true;
  for (const char byte : std::exchange(held_, {})) read(byte, result);
  is_rereading_ = false;
}

}  // namespace troupe
