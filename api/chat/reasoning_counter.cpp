#include "api/chat/reasoning_counter.hpp"

#include <string_view>
#include <utility>

namespace troupe {

void ReasoningCounter::add(const ChoiceOutput& output) {
  if (syntax_ == nullptr || !output.token) return;
  const std::string_view bytes = tokenizer_->token_bytes(*output.token);
  if (is_open_ && bytes == syntax_->closer) {
    num_sure_ += std::exchange(num_held_, 0);
    is_open_ = false;
  } else if (output.reasoning_bytes > 0) {
    num_sure_ += std::exchange(num_held_, 0) + 1;
    is_open_ = true;
  } else if (!output.text.empty()) {
    num_held_ = 0;
    is_open_ = false;
  } else if (!is_open_ && bytes == syntax_->opener) {
    num_held_ = 0;
    is_open_ = true;
  } else {
    ++num_held_;
  }
}

}  // namespace troupe
