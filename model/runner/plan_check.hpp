// Devices index memory with a plan's numbers, and do not look at them first.
#pragma once

#include <cstdint>
#include <span>

#include "core/cache_groups.hpp"
#include "core/step.hpp"

namespace troupe {

struct PlanBounds {
  int block_size = 0;
  TableShape table;
  int num_blocks = 0;
  std::int64_t max_table_entries = 0;
  int max_rows = 0;
  int max_segments = 0;
  int max_positions = 0;
  int vocab_size = 0;
  int max_drafts = 0;  ///< Of one draw.
};

inline bool is_index(std::int64_t index, std::int64_t size) {
  return index >= 0 && index < size;
}

/// Fails a check unless the plan is within the bounds. Its tokens are not looked at.
void check_plan(const StepPlan& plan, const PlanBounds& bounds);
void check_tokens(std::span<const TokenId> tokens, const PlanBounds& bounds);

/// The segment that has this row of the plan.
const Segment& segment_of(const StepPlan& plan, int row);

}  // namespace troupe
