// Counts the tokens of a choice's reasoning, and ends it when they reach the budget.
#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "core/sampling.hpp"
#include "model/runner/token_tail.hpp"

namespace troupe {

class ThinkingMeter {
 public:
  /// `budget` must outlive it.
  explicit ThinkingMeter(const ThinkingBudget& budget)
      : budget_(&budget), tail_(std::max(budget.start.size(), budget.end.size())) {}

  /// Takes each token of the prompt, and then of the output.
  void note(TokenId token) {
    tail_.push(token);
    if (num_spent_ && tail_.ends_with(budget_->end)) {
      num_spent_.reset();
    } else if (tail_.ends_with(budget_->start)) {
      num_spent_ = 0;
    } else if (num_spent_) {
      ++*num_spent_;
    }
  }

  /// The token that must come next. An end that the model has begun is finished.
  std::optional<TokenId> forced() const {
    if (!num_spent_ || *num_spent_ < budget_->max_tokens) return std::nullopt;
    const std::span<const TokenId> end = budget_->end;
    std::size_t num_written = std::min<std::size_t>(end.size() - 1, *num_spent_);
    while (!tail_.ends_with(end.first(num_written))) --num_written;
    return end[num_written];
  }

 private:
  const ThinkingBudget* budget_;
  TokenTail tail_;
  std::optional<int> num_spent_;  ///< Unset outside reasoning.
};

}  // namespace troupe
