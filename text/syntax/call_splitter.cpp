#include "text/syntax/call_splitter.hpp"

#include <algorithm>
#include <utility>

#include "text/syntax/named_call_reader.hpp"
#include "text/syntax/object_call_reader.hpp"
#include "text/syntax/pattern.hpp"

namespace troupe {
namespace {

/// What models put around and between calls that are objects. A brace too many is a common slip.
constexpr std::string_view punctuation = "[],;}";

}  // namespace

CallSplitter::CallSplitter(const ReplyFormat& format)
    : format_(&format), may_call_(format.calls->place == CallPlace::bare) {
  for (const CallForm& form : format.calls->forms) {
    if (form.is_object()) {
      reads_objects_ = true;
      continue;
    }
    shares_opener_ = shares_opener_ || form.separator;
    for (const std::string_view pattern : {form.tail, form.separator.value_or(""), form.end})
      trailers_.push_back(fill_pattern(pattern));
  }
}

CallSplitter::Result CallSplitter::push(std::string_view text, bool is_last) {
  Result result;
  for (const char byte : text) read(byte, result);
  give_arguments(result);
  if (!is_last) return result;
  is_cut_ =
      format_->parallel_calls && may_call_ && !follows_call_ && !(reader_ && reader_->is_closed());
  if (reader_) end_call(result);
  if (!follows_call_) release(result);
  return result;
}

void CallSplitter::read(char byte, Result& result) {
  if (is_all_content_) {
    result.content += byte;
  } else if (!read_call(byte, result) && !read_tag(byte, result)) {
    read_text(byte, result);
  }
}

bool CallSplitter::read_call(char byte, Result& result) {
  if (!reader_) return false;
  bool is_taken = reader_->read(byte);
  if (!follows_call_ && reader_->is_call()) {
    if ((lacks_opener_ || format_->calls_only_at_start()) &&
        !format_->tools.contains(reader_->name())) {
      is_taken = false;
    } else {
      begin_call(result);
    }
  }
  if (is_taken) {
    if (!follows_call_) held_ += byte;
    return true;
  }
  end_call(result);
  if (is_all_content_) result.content += byte;
  return is_all_content_;
}

bool CallSplitter::read_tag(char byte, Result& result) {
  const CallSyntax& syntax = *format_->calls;
  tag_ += byte;
  const auto is_begun = [&](std::string_view marker) { return marker.starts_with(tag_); };
  if (tag_ == syntax.opener) {
    held_ += std::exchange(tag_, {});
    may_call_ = true;
    follows_call_ = false;
  } else if (tag_ == syntax.inner_opener) {
    read_inner_opener();
  } else if (follows_call_ && tag_ == syntax.closer) {
    held_.clear();
    tag_.clear();
    may_call_ = false;
  } else if (follows_call_ && may_call_ && std::ranges::count(trailers_, tag_) > 0) {
    held_.clear();
    tag_.clear();
  } else if (!is_begun(syntax.opener) && !is_begun(syntax.inner_opener) &&
             !(follows_call_ && (is_begun(syntax.closer) ||
                                 (may_call_ && std::ranges::any_of(trailers_, is_begun))))) {
    const std::string text = std::exchange(tag_, {});
    if (text.size() == 1) return false;
    read_text(text.front(), result);
    for (const char later : std::string_view(text).substr(1)) read(later, result);
  }
  return true;
}

void CallSplitter::read_inner_opener() {
  lacks_opener_ = !may_call_ || follows_call_;
  reader_ = std::make_unique<NamedCallReader>(*format_, /*is_first=*/true);
  for (const char byte : tag_) reader_->read(byte);
  held_ += std::exchange(tag_, {});
  may_call_ = true;
  follows_call_ = false;
}

void CallSplitter::read_text(char byte, Result& result) {
  held_ += byte;
  if (is_json_space(byte)) return;
  if (!may_call_) return release(result);
  if (reads_objects_ && byte == '{') {
    reader_ = std::make_unique<ObjectCallReader>(format_->calls->place == CallPlace::bare);
  } else if (reads_objects_ && punctuation.find(byte) != punctuation.npos) {
    return;
  } else {
    if (follows_call_ && !shares_opener_) return release(result);
    auto reader = std::make_unique<NamedCallReader>(*format_, /*is_first=*/!follows_call_);
    if (!reader->read(byte)) return release(result);
    reader_ = std::move(reader);
  }
  follows_call_ = false;
}

void CallSplitter::begin_call(Result& result) {
  held_.clear();
  follows_call_ = true;
  is_given_ = format_->parallel_calls || num_calls_ == 0;
  if (is_given_)
    result.calls.push_back({.index = num_calls_++, .name = reader_->name(), .id = reader_->id()});
}

void CallSplitter::give_arguments(Result& result) {
  if (!is_given_) return;
  const std::string arguments = reader_->take_arguments();
  if (arguments.empty()) return;
  if (result.calls.empty()) result.calls.push_back({.index = num_calls_ - 1});
  result.calls.back().arguments += arguments;
}

void CallSplitter::end_call(Result& result) {
  reader_->finish();
  give_arguments(result);
  if (is_given_ && reader_->has_whole_arguments()) ++num_whole_;
  if (!follows_call_) release(result);
  reader_.reset();
  lacks_opener_ = false;
  is_given_ = false;
}

void CallSplitter::release(Result& result) {
  result.content.append(held_).append(tag_);
  held_.clear();
  tag_.clear();
  may_call_ = false;
  follows_call_ = false;
  is_all_content_ = format_->calls_only_at_start();
}

}  // namespace troupe
