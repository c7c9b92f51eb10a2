#include "api/chat/call_splitter.hpp"

#include <utility>

namespace troupe {
namespace {

/// What models put around and between calls. A brace too many is a common slip.
constexpr std::string_view punctuation = "[],;}";

}  // namespace

CallSplitter::Result CallSplitter::push(std::string_view text, bool is_last) {
  Result result;
  for (const char byte : text) {
    if (!read_object(byte, result) && !read_tag(byte, result)) read_text(byte, result);
  }
  give_arguments(result);
  if (!is_last) return result;
  is_cut_ = parallel_calls_ && may_call_ && !follows_call_ && !(reader_ && reader_->is_closed());
  if (reader_) end_object(result);
  if (!follows_call_) release(result);
  return result;
}

bool CallSplitter::read_object(char byte, Result& result) {
  if (!reader_) return false;
  const bool is_taken = reader_->read(byte);
  if (!follows_call_ && reader_->is_call()) {
    held_.clear();
    follows_call_ = true;
    is_given_ = parallel_calls_ || num_calls_ == 0;
    if (is_given_) result.calls.push_back({.index = num_calls_++, .name = reader_->name()});
  }
  if (!is_taken) {
    end_object(result);
  } else if (!follows_call_) {
    held_ += byte;
  }
  return is_taken;
}

bool CallSplitter::read_tag(char byte, Result& result) {
  if (tag_.empty() && byte != '<') return false;
  tag_ += byte;
  const std::string_view closer = follows_call_ ? syntax_.closer : "";
  if (tag_ == syntax_.opener) {
    held_ += std::exchange(tag_, {});
    may_call_ = true;
    follows_call_ = false;
  } else if (tag_ == closer) {
    held_.clear();
    tag_.clear();
    may_call_ = false;
  } else if (!syntax_.opener.starts_with(tag_) && !closer.starts_with(tag_)) {
    tag_.pop_back();
    if (tag_.empty()) return false;
    release(result);
    return read_tag(byte, result);
  }
  return true;
}

void CallSplitter::read_text(char byte, Result& result) {
  held_ += byte;
  if (may_call_ && byte == '{') {
    reader_.emplace(!syntax_.needs_opener);
    follows_call_ = false;
  } else if (!is_json_space(byte) && !(may_call_ && punctuation.find(byte) != punctuation.npos)) {
    release(result);
  }
}

void CallSplitter::give_arguments(Result& result) {
  if (!is_given_) return;
  const std::string arguments = reader_->take_arguments();
  if (arguments.empty()) return;
  if (result.calls.empty()) result.calls.push_back({.index = num_calls_ - 1});
  result.calls.back().arguments += arguments;
}

void CallSplitter::end_object(Result& result) {
  reader_->finish();
  give_arguments(result);
  if (is_given_ && reader_->has_whole_arguments()) ++num_whole_;
  if (!reader_->is_call()) release(result);
  reader_.reset();
  is_given_ = false;
}

void CallSplitter::release(Result& result) {
  result.content.append(held_).append(tag_);
  held_.clear();
  tag_.clear();
  may_call_ = false;
  follows_call_ = false;
}

}  // namespace troupe
