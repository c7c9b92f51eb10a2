#include "gpu/stacks.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/check.hpp"
#include "gpu/kernels/sizes.hpp"

namespace troupe::cuda {
namespace {

/// Each expert that is picked has at most one tile that is not full.
int max_pick_tiles(int picks, int num_experts) {
  const int picked = std::min(picks, num_experts);
  return picked + (picks - picked) / stack_tile_rows;
}

bool is_plain(const LoadedMatrix& stack) {
  return !stack.gated && stack.activation.kind == Activation::none;
}

}  // namespace

Stack Stacks::load_stack(int count, const StackSource& source) {
  return stacks_.add(load(count, source, dtype_, queue_));
}

Mixture Stacks::load_mixture(const Routing& routing, Stack up, Stack down, int max_rows) {
  const RoutingRule& rule = routing.rule;
  const int count = rule.num_experts;
  if (count > max_experts) {
    throw SetupError(
        fmt::format("the model has {} experts, but on a GPU the limit is {}; use --device cpu",
                    count, max_experts));
  }
  const LoadedMatrix& first = stacks_[up];
  const LoadedMatrix& second = stacks_[down];
  TROUPE_CHECK(rule.top_k > 0 && rule.top_k <= count);
  TROUPE_CHECK(rule.num_groups > 0 && count % rule.num_groups == 0);
  TROUPE_CHECK(std::ssize(routing.bias) == count && std::ssize(routing.scales) == count);
  TROUPE_CHECK(first.count == count && second.count == count);
  TROUPE_CHECK(second.inputs == first.outputs && is_plain(second));
  const int picks = max_rows * rule.top_k;
  const std::int64_t column_bytes = size_of(dtype_) * picks;
  counts_.reserve(count);
  tiles_.reserve(max_pick_tiles(picks, count));
  experts_.reserve(picks);
  order_.reserve(picks);
  weights_.reserve(picks);
  products_.reserve(column_bytes * std::max(first.stacked_outputs, second.stacked_outputs));
  expanded_.reserve(column_bytes * stride_for(first.outputs));
  return {routers_.add({rule, queue_.copy_of(routing.bias), queue_.copy_of(routing.scales)}), up,
          down};
}

void Stacks::linear_by_head(Buffer in, Stack stack, Buffer out, int rows) {
  const LoadedMatrix& heads = stacks_[stack];
  TROUPE_CHECK(in != out && is_plain(heads) && !heads.bias);
  TROUPE_CHECK(buffers_.width(in) == heads.count * heads.inputs);
  TROUPE_CHECK(buffers_.width(out) == heads.count * heads.outputs);
  StackProduct side_by_side =
      product(heads, buffers_.to_read(in, dtype_, rows), buffers_.to_write(out, dtype_, rows));
  side_by_side.outputs = heads.outputs;
  side_by_side.in_stride = stride_for(buffers_.width(in));
  side_by_side.out_stride = stride_for(buffers_.width(out));
  queue_.run(HeadProductArgs{side_by_side, rows, heads.count});
}

void Stacks::mix_experts(Buffer in, Buffer logits, const Mixture& mixture, Buffer out, int rows) {
  const LoadedRouter& router = routers_[mixture.router];
  const LoadedMatrix& up = stacks_[mixture.up];
  const LoadedMatrix& down = stacks_[mixture.down];
  TROUPE_CHECK(buffers_.width(in) == up.inputs && buffers_.width(out) == down.outputs);
  if (rows == 0) return;
  const int top_k = router.rule.top_k;
  const int picks = rows * top_k;
  const std::int64_t column_bytes = size_of(dtype_) * picks;
  std::byte* products =
      products_.take(column_bytes * std::max(up.stacked_outputs, down.stacked_outputs));
  std::byte* expanded = expanded_.take(column_bytes * stride_for(up.outputs));

  const SortedPicks sorted = route(logits, router, rows);
  queue_.run(
      ExpertProductArgs{product(up, buffers_.to_read(in, dtype_, rows), products), top_k, sorted});
  queue_.run(ActivateArgs{.dtype = dtype_,
                          .rows = picks,
                          .stride = stride_for(up.outputs),
                          .activation = up.activation,
                          .gated = up.gated,
                          .products = products,
                          .out = expanded});
  queue_.run(ExpertProductArgs{product(down, expanded, products), 1, sorted});
  queue_.run(SumPicksArgs{.dtype = dtype_,
                          .rows = rows,
                          .stride = down.stacked_outputs,
                          .top_k = top_k,
                          .weights = weights_.take(picks),
                          .results = products,
                          .out = buffers_.to_write(out, dtype_, rows)});
}

SortedPicks Stacks::route(Buffer logits, const LoadedRouter& router, int rows) {
  const int count = router.rule.num_experts;
  const int picks = rows * router.rule.top_k;
  TROUPE_CHECK(buffers_.width(logits) == count);
  std::int32_t* experts = experts_.take(picks);
  queue_.run(RouteArgs{.rule = router.rule,
                       .rows = rows,
                       .stride = stride_for(count),
                       .logits = as_floats(buffers_.to_read(logits, DType::f32, rows)),
                       .bias = router.bias.get(),
                       .scales = router.scales.get(),
                       .experts = experts,
                       .weights = weights_.take(picks)});
  const int max_tiles = max_pick_tiles(picks, count);
  const SortedPicks sorted{max_tiles, order_.take(picks), tiles_.take(max_tiles)};
  queue_.run(SortPicksArgs{picks, count, experts, counts_.take(count), sorted});
  return sorted;
}

StackProduct Stacks::product(const LoadedMatrix& stack, const void* in, void* out) const {
  return {.dtype = dtype_,
          .inputs = stack.inputs,
          .outputs = stack.stacked_outputs,
          .weight_stride = stride_for(stack.inputs),
          .matrix_stride = std::int64_t{stack.stacked_outputs} * stride_for(stack.inputs),
          .weights = stack.weights.get(),
          .coded = stack.coded.weights(),
          .bias = stack.bias.get(),
          .in_stride = stride_for(stack.inputs),
          .out_stride = stack.stacked_outputs,
          .in = in,
          .out = out};
}

}  // namespace troupe::cuda
