// Counts the tokens that a choice spends on reasoning.
#pragma once

#include <cstdint>

#include "core/output.hpp"
#include "text/syntax/reply_format.hpp"
#include "text/tokenizer.hpp"

namespace troupe {

/// As in vLLM, they are those between the markers. Where a marker takes several tokens, those of
/// the opener count too.
class ReasoningCounter {
 public:
  /// `format` may be null. Both must outlive the counter.
  ReasoningCounter(const ReplyFormat* format, const Tokenizer& tokenizer)
      : syntax_(format == nullptr ? nullptr : format->reasoning), tokenizer_(&tokenizer) {}

  void add(const ChoiceOutput& output);
  std::int64_t count() const { return num_sure_ + (is_open_ ? num_held_ : 0); }

 private:
  const ReasoningSyntax* syntax_;
  const Tokenizer* tokenizer_;
  std::int64_t num_sure_ = 0;
  std::int64_t num_held_ = 0;  ///< They gave no text yet, so they are what comes next.
  bool is_open_ = false;
};

}  // namespace troupe
