#include "text/syntax/trailing_calls.hpp"

#include <cctype>
#include <utility>

namespace troupe {
namespace {

constexpr int ticks_in_fence = 3;

}  // namespace

std::string TrailingCalls::push(std::string_view text) {
  std::string content;
  for (const char byte : text) {
    if (reader_ && !reader_->read(byte) && !end_object()) content += release();
    held_ += byte;
    const bool may_belong =
        reader_ ? !reader_->is_call() || format_->tools.contains(reader_->name()) : read(byte);
    if (!may_belong) content += release();
  }
  return content;
}

CallSplitter::Result TrailingCalls::finish() {
  if ((reader_ && !end_object()) || calls_.empty()) return {release()};
  return {.calls = std::exchange(calls_, {})};
}

std::string TrailingCalls::release() {
  reader_.reset();
  calls_.clear();
  holds_fence_ = is_in_language_ = holds_bracket_ = false;
  return std::exchange(held_, {});
}

bool TrailingCalls::read(char byte) {
  if (byte == '`') return read_tick();
  const int num_ticks = std::exchange(num_ticks_, 0);
  if (num_ticks > 0 && num_ticks < ticks_in_fence) return false;
  const bool is_in_word = std::isalnum(static_cast<unsigned char>(byte)) != 0 || byte == '_';
  is_in_language_ = is_in_language_ && is_in_word;
  return is_in_language_ || read_between(byte);
}

bool TrailingCalls::read_tick() {
  if (++num_ticks_ != ticks_in_fence) return true;
  is_in_fence_ = !is_in_fence_;
  if (!is_in_fence_) return holds_fence_ && !calls_.empty();
  holds_fence_ = is_in_language_ = true;
  return true;
}

bool TrailingCalls::read_between(char byte) {
  if (is_json_space(byte)) return true;
  if (is_in_fence_ && !holds_fence_) return false;  // It is one line of some longer code.
  if (byte == '{') reader_.emplace(/*needs_arguments=*/true);
  if (byte == '[') return calls_.empty() && !std::exchange(holds_bracket_, true);
  if (byte == ']') return !calls_.empty() && std::exchange(holds_bracket_, false);
  return byte == '{' || (!calls_.empty() && (byte == ',' || byte == ';'));
}

bool TrailingCalls::end_object() {
  const bool is_call = reader_->is_closed() && reader_->is_call() && reader_->has_whole_arguments();
  if (is_call)
    calls_.push_back({static_cast<int>(calls_.size()), reader_->name(), reader_->take_arguments()});
  reader_.reset();
  return is_call;
}

}  // namespace troupe
