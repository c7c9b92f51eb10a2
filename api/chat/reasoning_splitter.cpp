#include "api/chat/reasoning_splitter.hpp"

#include <utility>

namespace troupe {

ReasoningSplitter::ReasoningSplitter(ReasoningStart start, std::optional<CallSyntax> calls)
    : needs_opener_(start == ReasoningStart::if_opened), syntax_(calls) {
  if (start == ReasoningStart::content) place_ = Place::rest;
  if (start == ReasoningStart::continued) place_ = Place::reasoning;
}

ReasoningSplitter::Result ReasoningSplitter::push(std::string_view text, bool is_last) {
  Result result;
  for (; !text.empty() && place_ != Place::rest; text.remove_prefix(1)) read(text.front(), result);
  result.rest += text;
  if (is_last && place_ == Place::start) leave_start(result);
  if (is_last && place_ == Place::call) end_in_call(result);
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
  } else if (place_ == Place::call) {
    read_call(byte, result);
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
  const std::string_view opener = syntax_ ? syntax_->opener : "";
  held_ += byte;
  const std::string_view tag = std::string_view(held_).substr(held_.size() - ++tag_size_);
  if (tag == reasoning_closer) {
    held_.clear();
    place_ = Place::after_closer;
  } else if (tag == opener && !is_rereading_) {
    calls_.emplace(*syntax_, /*parallel_calls=*/true).push(opener, false);
    place_ = Place::call;
  } else if (!reasoning_closer.starts_with(tag) && !opener.starts_with(tag)) {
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
  if (held_.ends_with(reasoning_closer) && !calls_->is_in_string())
    closer_ = held_.size() - reasoning_closer.size();
}

/// A broken draft may have hidden the closer in a string that never ends.
void ReasoningSplitter::end_in_call(Result& result) {
  calls_->push("", true);
  const bool has_closer = held_.find(reasoning_closer) != held_.npos;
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
