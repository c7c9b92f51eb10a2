#include "tests/actors/scripted_device.hpp"

#include <cmath>
#include <limits>

#include "model/device/low_rank.hpp"

namespace troupe::test {
namespace {

std::int64_t tilt_of(const SampleTask& task, const SampleJob& job) {
  std::int64_t tilt = std::lround(4 * task.min_p);
  for (const auto& edit : job.edits.subspan(task.first_edit, task.num_edits)) {
    if (!std::isfinite(edit.bias)) continue;
    const bool is_repeated = edit.repeated && task.repetition_penalty != 1;
    tilt +=
        (edit.token + 1) * (std::lround(2 * (edit.bias - edit.penalty)) + (is_repeated ? 1 : 0));
  }
  return tilt;
}

}  // namespace

ScriptedDevice::ScriptedDevice(Script script, std::vector<TokenId> fatal_run, int snapshot_interval,
                               Hooks hooks)
    : script_(std::move(script)),
      fatal_run_(std::move(fatal_run)),
      snapshot_interval_(snapshot_interval),
      hooks_(std::move(hooks)) {}

void ScriptedDevice::reserve(const CacheShape& shape, const StepLimits& limits) {
  shape_ = shape;
  reserved_block_ = limits.num_blocks - 1;
  blocks_.resize(limits.num_blocks);
}

void ScriptedDevice::load_adapter(int slot, const std::vector<LowRankUpdate>& updates) {
  adapters_[slot] = static_cast<int>(updates.at(0).b.at(0).scale);
}

ScriptedDevice::Cell& ScriptedDevice::cell(BlockId block, int index) {
  TROUPE_CHECK(block != reserved_block_);
  blocks_.at(block).resize(shape_.block_size);
  return blocks_[block][index];
}

ScriptedDevice::Cell& ScriptedDevice::kv_cell(const Segment& segment, int position, int column) {
  const int row = position / shape_.block_size;
  return cell(tables_.at(segment.table_offset + shape_.table.size(row) + column),
              position % shape_.block_size);
}

std::vector<TokenId> ScriptedDevice::tokens_of(int context) const {
  std::vector<TokenId> tokens(contexts_[context].size);
  for (; contexts_[context].size > 0; context = contexts_[context].parent)
    tokens[contexts_[context].size - 1] = contexts_[context].token;
  return tokens;
}

/// As the first column has it. The others are checked against that.
int ScriptedDevice::context_before(const Segment& segment) {
  const int adapter = adapters_.at(segment.adapter);
  if (segment.first_position == 0) {
    contexts_.push_back({.digest = static_cast<std::uint64_t>(adapter), .adapter = adapter});
    return static_cast<int>(contexts_.size()) - 1;
  }
  const int context = kv_cell(segment, segment.first_position - 1, 0).context;
  TROUPE_CHECK(contexts_[context].size == segment.first_position);
  TROUPE_CHECK(contexts_[context].adapter == adapter);
  check_state(segment.table_offset, context);
  return context;
}

/// All writes come before the checks, so a block that two rows write shows.
void ScriptedDevice::upload(const Batch& batch) {
  is_in_step_ = true;
  rows_.clear();
  segments_.assign(batch.segments.begin(), batch.segments.end());
  tables_.assign(batch.block_tables.begin(), batch.block_tables.end());
  for (const Segment& segment : segments_) compute(segment, batch);
  for (const Segment& segment : segments_) {
    check_state(segment.table_offset, rows_[segment.first_row + segment.num_rows - 1]);
    const auto first_row =
        std::span(tables_).subspan(segment.table_offset).first(shape_.table.size(1));
    if (std::ranges::count(first_row, reserved_block_) > 0) ++hooks_.counts->slid_segments;
    count_skipped(segment, batch);
  }
  for (std::size_t row = 0; row < batch.snapshots.size(); ++row) {
    if (batch.snapshots[row] >= 0) check_state(batch.snapshots[row], rows_[row]);
  }
}

void ScriptedDevice::compute(const Segment& segment, const Batch& batch) {
  int context = context_before(segment);
  int num_saved = 0;
  for (int row = segment.first_row; row < segment.first_row + segment.num_rows; ++row) {
    const Context before = contexts_[context];
    const TokenId token = batch.tokens[row];
    contexts_.push_back(
        {context, token, before.size + 1, digest_after(before.digest, token), before.adapter});
    context = rows_.emplace_back(static_cast<int>(contexts_.size()) - 1);
    for (int column = 0; column < shape_.table.row_width; ++column)
      kv_cell(segment, batch.positions[row], column) = {context, column};
    if (batch.snapshots.empty() || batch.snapshots[row] < 0) continue;
    TROUPE_CHECK(++num_saved <= max_segment_snapshots);
    write_state(batch.snapshots[row], context);
    // Others than these are for drafts.
    if (contexts_[context].size % shape_.block_size != 0) continue;
    saved_.insert(contexts_[context].digest);
    ++hooks_.counts->snapshots;
  }
  write_state(segment.table_offset, context);
}

void ScriptedDevice::write_state(int table_offset, int context) {
  for (int i = 0; i < shape_.table.state_width; ++i) {
    const BlockId block = tables_.at(table_offset + i);
    blocks_.at(block).clear();
    cell(block, 0) = {context, shape_.table.row_width + i};
  }
}

void ScriptedDevice::check_state(int table_offset, int context) {
  for (int i = 0; i < shape_.table.state_width; ++i) {
    const Cell state = cell(tables_.at(table_offset + i), 0);
    TROUPE_CHECK(state.column == shape_.table.row_width + i);
    TROUPE_CHECK(contexts_[state.context].digest == contexts_[context].digest);
  }
}

void ScriptedDevice::count_skipped(const Segment& segment, const Batch& batch) {
  if (snapshot_interval_ == 0 || shape_.table.state_width == 0) return;
  bool is_due = false;
  for (int row = segment.first_row; row < segment.first_row + segment.num_rows; ++row) {
    if (saved_.contains(contexts_[rows_[row]].digest)) return;
    is_due = is_due || (batch.positions[row] + 1) % snapshot_interval_ == 0;
  }
  if (is_due) ++hooks_.counts->skipped_snapshots;
}

void ScriptedDevice::attend(Buffer, int layer, const AttentionOptions& options, Buffer, int) {
  const int column = shape_.kv_layers.at(layer).place.column;
  for (const Segment& segment : segments_) {
    const int first = options.window > 0 ? segment.first_position + 1 - options.window : 0;
    int context = rows_[segment.first_row + segment.num_rows - 1];
    for (; contexts_[context].size > std::max(first, 0); context = contexts_[context].parent) {
      const Cell seen = kv_cell(segment, contexts_[context].size - 1, column);
      TROUPE_CHECK(seen.column == column);
      TROUPE_CHECK(contexts_[seen.context].digest == contexts_[context].digest);
    }
  }
}

/// A real device may make the copies in any order.
void ScriptedDevice::copy_blocks(std::span<const BlockCopy> copies) {
  for (const BlockCopy& copy : copies) {
    TROUPE_CHECK(std::ranges::count(copies, copy.to, &BlockCopy::from) == 0);
    TROUPE_CHECK(std::ranges::count(copies, copy.to, &BlockCopy::to) == 1);
    blocks_.at(copy.to) = blocks_.at(copy.from);
    if (cell(copy.to, 0).column == shape_.table.row_width)
      ++(is_in_step_ ? hooks_.counts->state_forks : hooks_.counts->restores);
  }
}

void ScriptedDevice::discard_blocks(std::span<const BlockId> blocks) {
  for (const BlockId block : blocks) blocks_.at(block).clear();
}

void ScriptedDevice::gather(Buffer, std::span<const std::int32_t> rows, Buffer) {
  gathered_.assign(rows.begin(), rows.end());
}

void ScriptedDevice::sample(Buffer, const SampleJob& job, std::span<DrawnToken> results) {
  for (std::size_t i = 0; i < results.size(); ++i) {
    const SampleTask& task = job.tasks[i];
    const int last = rows_.at(gathered_.at(task.row));
    const std::vector<TokenId> tokens = tokens_of(last);
    if (overflows(tokens, fatal_run_)) {
      results[i] = {.dead_end = DeadEnd{DeadEnd::Kind::not_finite}};
      continue;
    }
    const float uniform = tilted(task.uniform, contexts_[last].adapter + tilt_of(task, job));
    results[i].token = task.forced >= 0 ? task.forced : script_(tokens, uniform);
    if (task.num_top >= 0)
      results[i].logprobs = Logprobs{{results[i].token, -static_cast<float>(tokens.size())}};
  }
}

void ScriptedDevice::average(Buffer, std::span<const RowRun> runs, Buffer) {
  averages_.clear();
  for (const RowRun& run : runs) {
    const int last = rows_.at(run.first + run.count - 1);
    std::vector<float> values = scripted_vector(contexts_[rows_.at(run.first)].size - 1,
                                                contexts_[last].size, contexts_[last].digest);
    if (overflows(tokens_of(last), fatal_run_)) values[0] = std::numeric_limits<float>::infinity();
    averages_.insert(averages_.end(), values.begin(), values.end());
  }
}

void ScriptedDevice::synchronize() {
  if (!std::exchange(is_in_step_, false)) return;
  std::uint64_t digest = 0;
  for (const int context : rows_) digest = digest * 1'000'033 + contexts_[context].digest;
  hooks_.on_step(static_cast<int>(rows_.size()), digest);
}

}  // namespace troupe::test
