#include "model/runner/model_runner.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include <fmt/format.h>

#include "core/error.hpp"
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
  const ModelConfig* drafter = options.drafter ? options.drafter->network() : nullptr;
  CachePlan plan =
      plan_cache(config, options.shard,
                 {options.block_size, options.max_positions, device.kv_dtype()}, drafter);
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

}  // namespace

ModelRunner::ModelRunner(std::unique_ptr<Device> device, const ModelConfig& config,
                         const Weights& weights, const RunnerOptions& given)
    : device_(std::move(device)) {
  const RunnerOptions options = checked(given, config);
  const std::vector<int> graph_sizes =
      config.pooler ? std::vector<int>() : useful_graph_sizes(*device_, options);
  StepLimits limits = padded_limits(options, graph_sizes);
  const int logit_rows = slice_rows(device_->logit_slice(), config.vocab_size, limits.max_rows);
  // Ahead of the weights, so that a shape is refused at once.
  cache_ = plan_supported_cache(*device_, config, options);
  RankSetup rank{options.shard, limits.max_rows, logit_rows, limits.max_positions, cache_.slots};
  transformer_ = std::make_unique<Transformer>(*device_, config, weights, rank);
  // Other ranks and a drafter need each token on the host. A slot's token is kept at its index.
  overlaps_steps_ = device_->keeps_tokens() && options.shard.size == 1 && !options.drafter &&
                    !config.pooler && options.max_slots <= limits.max_segments;
  sampler_ = std::make_unique<Sampler>(options.max_slots, options.num_tokens, overlaps_steps_);
  if (options.drafter && options.shard.rank == 0) {
    rank.shard = {};
    rank.slots = rank.slots.subspan(config.sublayers.size());
    drafter_ = options.drafter->load(
        {*device_, config, weights, *transformer_, *sampler_, rank, options.max_slots});
  }
  adapter_slots_.emplace(*device_, config, transformer_->adaptable(), options.adapters,
                         limits.max_rows);
  bounds_ = {.block_size = options.block_size,
             .table = cache_.shape.table,
             .num_blocks = count_blocks(*device_, cache_.shape, options),
             .max_table_entries = limits.max_table_entries(cache_.shape),
             .max_rows = options.max_rows,
             .max_segments = options.max_slots,
             .max_positions = options.max_positions,
             .vocab_size = config.vocab_size,
             .max_drafts = drafter_ ? std::min(options.drafter->max_drafts(), logit_rows - 1) : 0};
  limits.num_blocks = bounds_.num_blocks + 1;
  device_->reserve(cache_.shape, limits);
  tokens_.reserve(limits.max_rows);
  step_sampler_.emplace(*device_, *transformer_, *sampler_, logit_rows);
  const PassLimits pass_limits{cache_.shape, limits, graph_sizes};
  pass_.emplace(*device_, pass_limits, [&model = *transformer_](int rows) { model.forward(rows); });
  if (drafter_) drafter_->prepare(pass_limits);
}

StepResult ModelRunner::run(const StepPlan& plan) {
  if (!std::exchange(has_inputs_, false)) fill_inputs(plan);
  forward(plan);
  seat(plan);
  step_sampler_->start(plan, tokens_);
  device_->synchronize();
  StepResult result = step_sampler_->finish();
  if (!plan.read_outs.empty()) result.pooled = transformer_->read_out(plan.read_outs);
  if (drafter_) result.proposals = propose(plan, result);
  return result;
}

void ModelRunner::start(const StepPlan& plan) {
  TROUPE_CHECK(overlaps_steps_);
  point_to_kept_tokens(plan);
  forward(plan);
}

void ModelRunner::draw(const StepPlan& plan) {
  seat(plan);
  step_sampler_->start(plan, tokens_);
  // With nothing to sample, `finish` would not wait for the forward pass.
  if (plan.draws.empty() && plan.scores.empty()) device_->synchronize();
}

StepResult ModelRunner::finish() {
  device_->finish_sampling();
  return step_sampler_->finish();
}

StepPlan ModelRunner::plan_for_followers(const StepPlan& plan) {
  fill_inputs(plan);
  has_inputs_ = true;
  return {.adapters = plan.adapters,
          .restores = plan.restores,
          .tokens = tokens_,
          .segments = plan.segments,
          .block_tables = plan.block_tables,
          .snapshots = plan.snapshots,
          .copies = plan.copies};
}

void ModelRunner::discard_blocks(std::span<const BlockId> blocks) {
  for (const BlockId block : blocks) TROUPE_CHECK(is_index(block, bounds_.num_blocks));
  device_->discard_blocks(blocks);
}

void ModelRunner::open_step(const StepPlan& plan) {
  check_plan(plan, bounds_);
  if (!plan.restores.empty()) device_->copy_blocks(plan.restores);
  tokens_ = plan.tokens;
  kept_inputs_.clear();
}

void ModelRunner::fill_inputs(const StepPlan& plan) {
  open_step(plan);
  for (const PendingInput& input : plan.pending_inputs)
    tokens_[input.row] = sampler_->last_token(input.slot);
  check_tokens(tokens_, bounds_);
  if (!drafter_) return;
  drafter_->draft(plan, tokens_);
  check_tokens(tokens_, bounds_);
}

void ModelRunner::point_to_kept_tokens(const StepPlan& plan) {
  open_step(plan);
  kept_inputs_.resize(tokens_.size(), -1);
  for (const PendingInput& input : plan.pending_inputs) {
    tokens_[input.row] = 0;
    kept_inputs_[input.row] = static_cast<std::int32_t>(input.slot);
  }
  check_tokens(tokens_, bounds_);
}

void ModelRunner::forward(const StepPlan& plan) {
  segments_ = plan.segments;
  adapter_slots_->seat(plan.adapters, segments_);
  if (!tokens_.empty())
    pass_->run({tokens_, segments_, plan.block_tables, plan.snapshots, kept_inputs_});
  if (!plan.copies.empty()) device_->copy_blocks(plan.copies);
}

void ModelRunner::seat(const StepPlan& plan) {
  if (drafter_ && plan.forgets_outputs) drafter_->forget_outputs();
  for (const SlotStart& start : plan.starts) {
    sampler_->seat(start);
    if (drafter_) drafter_->seat(start);
  }
}

std::vector<Proposal> ModelRunner::propose(const StepPlan& plan, const StepResult& result) {
  runs_.clear();
  std::span<const DrawnToken> rest = result.drawn;
  for (const Draw& draw : plan.draws) {
    const int length = result.run_lengths.empty() ? 1 : result.run_lengths[runs_.size()];
    const int room = std::clamp(sampler_->tokens_left(draw.slot) - 1, 0, bounds_.max_drafts);
    runs_.push_back({draw, rest.first(length), room});
    rest = rest.subspan(length);
  }
  return drafter_->observe(plan, tokens_, runs_);
}

}  // namespace troupe
