// Divides a step's result among the entries of its notes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>

#include "core/dead_end.hpp"
#include "core/scheduling/step_builder.hpp"
#include "core/step.hpp"
#include "core/support/check.hpp"

namespace troupe {

/// What a step gave one choice.
struct EntryResult {
  std::span<const Logprobs> scores;
  bool has_failed_score = false;
  std::span<const DrawnToken> accepted;  ///< The drafts that were right.
  const DrawnToken* drawn = nullptr;     ///< What came after them.
  std::shared_ptr<const Pooled> pooled;
  const DeadEnd* dead_end = nullptr;  ///< Of its draw or its read-out.
};

class ResultReader {
 public:
  /// It must outlive the reader and all that it gives.
  explicit ResultReader(const StepResult& result) : result_(result) {}

  /// Call it for each entry in turn.
  EntryResult next(const StepEntry& entry) {
    static const DeadEnd not_finite{DeadEnd::Kind::not_finite};
    EntryResult own{.scores = take(result_.scored, num_scores_, entry.num_scores)};
    for (int score = num_scores_ - entry.num_scores; score < num_scores_; ++score)
      own.has_failed_score |= std::ranges::binary_search(result_.failed_scores, score);
    if (entry.draws) {
      const int length = result_.run_lengths.empty() ? 1 : result_.run_lengths.at(num_draws_++);
      TROUPE_CHECK(length >= 1 && length <= entry.num_drafts + 1);
      own.accepted = take(result_.drawn, num_tokens_, length - 1);
      own.drawn = &result_.drawn.at(num_tokens_++);
      if (own.drawn->dead_end) own.dead_end = &*own.drawn->dead_end;
    } else if (entry.reads_out) {
      own.pooled = result_.pooled.at(num_read_outs_++);
      if (!own.pooled) own.dead_end = &not_finite;
    }
    return own;
  }

 private:
  template <class Item>
  static std::span<const Item> take(const std::vector<Item>& items, int& num_taken, int count) {
    num_taken += count;
    TROUPE_CHECK(num_taken <= std::ssize(items));
    return std::span(items).subspan(num_taken - count, count);
  }

  const StepResult& result_;
  int num_scores_ = 0;
  int num_draws_ = 0;
  int num_tokens_ = 0;
  int num_read_outs_ = 0;
};

}  // namespace troupe
