#include "model/runner/model_runner.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include <fmt/format.h>

#include "core/error.hpp"
#include "core/support/arithmetic.hpp"
#include "core/support/check.hpp"

namespace troupe {
namespace {

RunnerOptions checked(RunnerOptions options, const ModelConfig& config) {
  TROUPE_CHECK(options.block_size > 0 && options.max_rows > 0 && options.max_slots > 0);
  TROUPE_CHECK(options.max_positions > 0 && options.num_tokens > 0);
  TROUPE_CHECK(options.max_positions <= config.max_positions);
  options.num_tokens = std::min(options.num_tokens, config.vocab_size);
  return options;
}

/// The device's sizes, as far as the first that holds the largest decode step.
std::vector<int> useful_graph_sizes(const Device& device, const RunnerOptions& options) {
  std::vector<int> sizes = device.graph_sizes();
  const auto enough =
      std::ranges::lower_bound(sizes, std::min(options.max_slots, options.max_rows));
  if (enough != sizes.end()) sizes.erase(enough + 1, sizes.end());
  return sizes;
}

/// Padding can make a step larger than any plan.
StepLimits padded_limits(const RunnerOptions& options, const std::vector<int>& graph_sizes) {
  const int padded = graph_sizes.empty() ? 0 : graph_sizes.back();
  return {.max_rows = std::max(options.max_rows, padded),
          .max_segments = std::max(std::min(options.max_slots, options.max_rows), padded),
          .max_positions = options.max_positions};
}

/// The rows whose logits are computed at once.
int slice_rows(LogitSlice slice, int vocab_size, int max_rows) {
  const std::int64_t that_fit = slice.max_bytes / (vocab_size * size_of(DType::f32));
  return static_cast<int>(
      std::clamp<std::int64_t>(that_fit, 1, std::min(slice.max_rows, max_rows)));
}

CachePlan plan_supported_cache(const Device& device, const ModelConfig& config,
                               const RunnerOptions& options) {
  CachePlan plan = plan_cache(config, options.shard,
                              {options.block_size, options.max_positions, device.kv_dtype()});
  for (const KvLayer& layer : plan.shape.kv_layers) device.require_support(layer.shape);
  return plan;
}

int count_blocks(const Device& device, const CacheShape& shape, const RunnerOptions& options) {
  constexpr int max_blocks = std::numeric_limits<BlockId>::max() - 1;
  const std::int64_t block_bytes = shape.block_bytes;
  if (options.num_blocks) {
    const int max_rows = max_blocks / shape.table.row_width;
    if (*options.num_blocks >= 1 && *options.num_blocks <= max_rows)
      return *options.num_blocks * shape.table.row_width;
    throw SetupError(fmt::format("--num-gpu-blocks-override is {}, but it must be from 1 to {}",
                                 *options.num_blocks, max_rows));
  }
  const std::int64_t bytes = options.kv_bytes ? *options.kv_bytes : device.default_kv_bytes();
  const std::int64_t blocks = bytes / block_bytes - 1;  // One is for padding rows.
  if (blocks < 1) {
    throw SetupError(
        fmt::format("the KV cache has {} bytes, but needs at least {}; raise "
                    "--kv-cache-memory-bytes",
                    bytes, 2 * block_bytes));
  }
  // Unasked, a tiny model should not get so many blocks that listing them costs more than their KV.
  constexpr int max_default_blocks = 1 << 18;
  return static_cast<int>(
      std::min<std::int64_t>(blocks, options.kv_bytes ? max_blocks : max_default_blocks));
}

bool is_index(std::int64_t index, std::int64_t size) {
  return index >= 0 && index < size;
}

}  // namespace

ModelRunner::ModelRunner(std::unique_ptr<Device> device, const ModelConfig& config,
                         const Weights& weights, const RunnerOptions& options)
    : device_(std::move(device)),
      options_(checked(options, config)),
      vocab_size_(config.vocab_size),
      graph_sizes_(useful_graph_sizes(*device_, options_)),
      limits_(padded_limits(options_, graph_sizes_)),
      slice_rows_(slice_rows(device_->logit_slice(), vocab_size_, limits_.max_rows)),
      cache_(plan_supported_cache(*device_, config, options_)),
      transformer_(
          *device_, config, weights,
          {options_.shard, limits_.max_rows, slice_rows_, limits_.max_positions, cache_.slots}),
      sampler_(options_.max_slots, options_.num_tokens),
      num_blocks_(count_blocks(*device_, cache_.shape, options_)) {
  limits_.num_blocks = num_blocks_ + 1;
  device_->reserve(cache_.shape, limits_);
  tokens_.reserve(limits_.max_rows);
  positions_.reserve(limits_.max_rows);
  segments_.reserve(limits_.max_segments);
  block_tables_.reserve(limits_.max_table_entries(cache_.shape));
  snapshots_.reserve(limits_.max_rows);
  logit_rows_.reserve(slice_rows_);
  record_graphs();
}

StepResult ModelRunner::run(const StepPlan& plan) {
  check_plan(plan);
  for (const SlotStart& start : plan.starts) sampler_.seat(start);
  if (!plan.restores.empty()) device_->copy_blocks(plan.restores);
  if (!plan.tokens.empty()) forward(plan);
  if (!plan.copies.empty()) device_->copy_blocks(plan.copies);

  StepResult result{.drawn = std::vector<DrawnToken>(plan.draws.size())};
  std::vector<DrawnToken> scored(plan.scores.size());
  sample(plan.draws, result.drawn);
  sample(plan.scores, scored);
  device_->synchronize();

  for (std::size_t i = 0; i < plan.draws.size(); ++i) {
    result.drawn[i] = sampler_.accept(plan.draws[i].slot, std::move(result.drawn[i]));
  }
  result.scored.reserve(scored.size());
  for (DrawnToken& token : scored) {
    if (token.dead_end) result.failed_scores.push_back(static_cast<int>(result.scored.size()));
    result.scored.push_back(token.dead_end ? Logprobs{} : std::move(token.logprobs.value()));
  }
  return result;
}

StepPlan ModelRunner::plan_for_followers(const StepPlan& plan) const {
  check_plan(plan);
  StepPlan forward{.restores = plan.restores,
                   .segments = plan.segments,
                   .block_tables = plan.block_tables,
                   .snapshots = plan.snapshots,
                   .copies = plan.copies};
  fill_inputs(plan, forward.tokens);
  return forward;
}

void ModelRunner::discard_blocks(std::span<const BlockId> blocks) {
  for (const BlockId block : blocks) TROUPE_CHECK(is_index(block, num_blocks_));
  device_->discard_blocks(blocks);
}

void ModelRunner::record_graphs() {
  for (const int rows : graph_sizes_) {
    // A device picks its kernels by the kind of batch that it last saw.
    stage({});
    pad_to(rows);
    upload();
    device_->begin_graph();
    transformer_.forward(rows);
    graphs_.push_back(device_->end_graph());
    device_->synchronize();
  }
}

/// Devices index memory with these numbers, and do not look at them first.
void ModelRunner::check_plan(const StepPlan& plan) const {
  int rows = 0;
  for (const Segment& segment : plan.segments) {
    TROUPE_CHECK(segment.first_row == rows && segment.num_rows > 0);
    TROUPE_CHECK(segment.first_position >= 0 && segment.table_offset >= 0);
    const int length = segment.first_position + segment.num_rows;
    TROUPE_CHECK(length <= options_.max_positions);
    TROUPE_CHECK(segment.table_offset +
                     cache_.shape.table.size(divide_up(length, options_.block_size)) <=
                 std::ssize(plan.block_tables));
    rows += segment.num_rows;
  }
  TROUPE_CHECK(rows == std::ssize(plan.tokens) && rows <= options_.max_rows);
  TROUPE_CHECK(std::ssize(plan.segments) <= options_.max_slots);
  check_blocks(plan);
  for (const PendingInput& input : plan.pending_inputs) TROUPE_CHECK(is_index(input.row, rows));
  for (const Draw& draw : plan.draws) TROUPE_CHECK(is_index(draw.row, rows));
  for (const Score& score : plan.scores) {
    TROUPE_CHECK(is_index(score.row, rows) && is_index(score.token, vocab_size_));
  }
}

void ModelRunner::check_blocks(const StepPlan& plan) const {
  TROUPE_CHECK(std::ssize(plan.block_tables) <= limits_.max_table_entries(cache_.shape));
  for (const BlockId block : plan.block_tables)
    TROUPE_CHECK(block == no_block || is_index(block, num_blocks_));
  for (const auto* copies : {&plan.restores, &plan.copies}) {
    for (const BlockCopy& copy : *copies)
      TROUPE_CHECK(is_index(copy.from, num_blocks_) && is_index(copy.to, num_blocks_));
  }
  for (const StateSnapshot& snapshot : plan.snapshots) {
    TROUPE_CHECK(is_index(snapshot.row, std::ssize(plan.tokens)) && snapshot.table_offset >= 0);
    TROUPE_CHECK(snapshot.table_offset + cache_.shape.table.state_width <=
                 std::ssize(plan.block_tables));
  }
}

void ModelRunner::forward(const StepPlan& plan) {
  stage(plan);
  const auto rows = static_cast<int>(plan.tokens.size());
  const bool decoding = plan.segments.size() == plan.tokens.size();
  const auto size = std::ranges::lower_bound(graph_sizes_, rows);
  if (decoding && size != graph_sizes_.end()) {
    pad_to(*size);
    upload();
    device_->replay(graphs_[size - graph_sizes_.begin()]);
  } else {
    upload();
    transformer_.forward(rows);
  }
}

void ModelRunner::fill_inputs(const StepPlan& plan, std::vector<TokenId>& tokens) const {
  tokens = plan.tokens;
  for (const PendingInput& input : plan.pending_inputs)
    tokens[input.row] = sampler_.last_token(input.slot);
}

void ModelRunner::stage(const StepPlan& plan) {
  fill_inputs(plan, tokens_);
  for (const TokenId token : tokens_) TROUPE_CHECK(is_index(token, vocab_size_));
  segments_ = plan.segments;
  block_tables_ = plan.block_tables;
  std::ranges::replace(block_tables_, no_block, num_blocks_);
  snapshots_.assign(plan.snapshots.empty() ? 0 : tokens_.size(), -1);
  for (const StateSnapshot& snapshot : plan.snapshots)
    snapshots_[snapshot.row] = snapshot.table_offset;
  positions_.clear();
  for (const Segment& segment : segments_) {
    for (int i = 0; i < segment.num_rows; ++i) positions_.push_back(segment.first_position + i);
  }
}

void ModelRunner::pad_to(int rows) {
  for (auto row = static_cast<int>(tokens_.size()); row < rows; ++row) {
    tokens_.push_back(0);
    positions_.push_back(0);
    segments_.push_back({.first_row = row,
                         .num_rows = 1,
                         .table_offset = static_cast<std::int32_t>(block_tables_.size())});
    block_tables_.insert(block_tables_.end(), cache_.shape.table.size(1), num_blocks_);
    if (!snapshots_.empty()) snapshots_.push_back(-1);
  }
}

void ModelRunner::upload() {
  device_->upload({tokens_, positions_, segments_, block_tables_, snapshots_});
}

template <class Task>
void ModelRunner::sample(const std::vector<Task>& tasks, std::span<DrawnToken> results) {
  for (std::size_t next = 0; next < tasks.size();) {
    const std::size_t first = next;
    logit_rows_.clear();
    sampler_.clear_job();
    for (; next < tasks.size(); ++next) {
      if (logit_rows_.empty() || logit_rows_.back() != tasks[next].row) {
        if (std::ssize(logit_rows_) == slice_rows_) break;
        logit_rows_.push_back(tasks[next].row);
      }
      sampler_.add_task(tasks[next], static_cast<int>(logit_rows_.size()) - 1);
    }
    const Buffer logits = transformer_.logits(logit_rows_);
    device_->sample(logits, sampler_.job(), results.subspan(first, next - first));
  }
}

}  // namespace troupe
