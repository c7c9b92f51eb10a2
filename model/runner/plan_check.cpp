#include "model/runner/plan_check.hpp"

#include <algorithm>

#include "core/support/arithmetic.hpp"
#include "core/support/check.hpp"

namespace troupe {
namespace {

void check_segments(const StepPlan& plan, const PlanBounds& bounds) {
  int rows = 0;
  for (const Segment& segment : plan.segments) {
    TROUPE_CHECK(segment.first_row == rows && segment.num_rows > 0);
    TROUPE_CHECK(segment.first_position >= 0 && segment.table_offset >= 0);
    const int length = segment.first_position + segment.num_rows;
    TROUPE_CHECK(length <= bounds.max_positions);
    TROUPE_CHECK(segment.table_offset + bounds.table.size(divide_up(length, bounds.block_size)) <=
                 std::ssize(plan.block_tables));
    TROUPE_CHECK(segment.adapter == -1 || is_index(segment.adapter, std::ssize(plan.adapters)));
    rows += segment.num_rows;
  }
  TROUPE_CHECK(rows == std::ssize(plan.tokens) && rows <= bounds.max_rows);
  TROUPE_CHECK(std::ssize(plan.segments) <= bounds.max_segments);
}

void check_blocks(const StepPlan& plan, const PlanBounds& bounds) {
  TROUPE_CHECK(std::ssize(plan.block_tables) <= bounds.max_table_entries);
  for (const BlockId block : plan.block_tables)
    TROUPE_CHECK(block == no_block || is_index(block, bounds.num_blocks));
  for (const auto* copies : {&plan.restores, &plan.copies}) {
    for (const BlockCopy& copy : *copies)
      TROUPE_CHECK(is_index(copy.from, bounds.num_blocks) && is_index(copy.to, bounds.num_blocks));
  }
  for (const StateSnapshot& snapshot : plan.snapshots) {
    TROUPE_CHECK(is_index(snapshot.row, std::ssize(plan.tokens)) && snapshot.table_offset >= 0);
    TROUPE_CHECK(snapshot.table_offset + bounds.table.state_width <= std::ssize(plan.block_tables));
  }
}

void check_draw(const Draw& draw, const StepPlan& plan, const PlanBounds& bounds) {
  TROUPE_CHECK(is_index(draw.row, std::ssize(plan.tokens)));
  if (draw.num_drafts == 0) return;
  TROUPE_CHECK(is_index(draw.num_drafts, bounds.max_drafts + 1));
  const Segment& segment = segment_of(plan, draw.row);
  TROUPE_CHECK(draw.row + draw.num_drafts + 1 == segment.first_row + segment.num_rows);
}

}  // namespace

void check_plan(const StepPlan& plan, const PlanBounds& bounds) {
  check_segments(plan, bounds);
  check_blocks(plan, bounds);
  const auto rows = std::ssize(plan.tokens);
  for (const PendingInput& input : plan.pending_inputs) TROUPE_CHECK(is_index(input.row, rows));
  for (const Draw& draw : plan.draws) check_draw(draw, plan, bounds);
  for (const Score& score : plan.scores)
    TROUPE_CHECK(is_index(score.row, rows) && is_index(score.token, bounds.vocab_size));
  for (const Sequel& sequel : plan.sequels)
    TROUPE_CHECK(is_index(sequel.row, rows) && is_index(sequel.token, bounds.vocab_size));
  for (const ReadOut& read : plan.read_outs)
    TROUPE_CHECK(read.first_row >= 0 && read.num_rows > 0 &&
                 read.first_row + read.num_rows <= rows);
}

void check_tokens(std::span<const TokenId> tokens, const PlanBounds& bounds) {
  for (const TokenId token : tokens) TROUPE_CHECK(is_index(token, bounds.vocab_size));
}

const Segment& segment_of(const StepPlan& plan, int row) {
  return *(std::ranges::upper_bound(plan.segments, row, {}, &Segment::first_row) - 1);
}

}  // namespace troupe
