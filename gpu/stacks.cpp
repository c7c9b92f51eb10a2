#include "gpu/stacks.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/check.hpp"
#include "gpu/kernels/sizes.hpp"
#include "gpu/product_trial.hpp"

namespace troupe::cuda {
namespace {

constexpr const char* experts_path = "experts";
static_assert(few_rows < stack_tile_rows && stack_tile_rows < many_rows);

/// Each expert that is picked has at most one tile that is not full.
int max_pick_tiles(int picks, int num_experts, int tile_rows) {
  const int picked = std::min(picks, num_experts);
  return picked + (picks - picked) / tile_rows;
}

bool is_plain(const LoadedMatrix& stack) {
  return !stack.gated && stack.activation.kind == Activation::none;
}

}  // namespace

Stack Stacks::load_stack(int count, const StackSource& source) {
  LoadedMatrix stack = load(count, source, dtype_, queue_);
  stack.fast = make_fast(stack, queue_);
  return stacks_.add(std::move(stack));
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
  if (first.fast && second.fast) {
    for (const LoadedMatrix* stack : {&first, &second}) {
      fast_paths_.check(experts_path, stack->fast->shape, [&] { compare_kernels(*stack); });
    }
  }
  const int picks = max_rows * rule.top_k;
  const std::int64_t column_bytes = size_of(dtype_) * picks;
  counts_.reserve(count);
  tiles_.reserve(max_pick_tiles(picks, count, few_rows));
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

  int tile_rows = stack_tile_rows;
  if (up.fast && down.fast && fast_paths_.serves(experts_path)) {
    tile_rows = picks > few_rows * up.count ? many_rows : few_rows;
  }
  const SortedPicks sorted = route(logits, router, rows, tile_rows);
  multiply(up, sorted, tile_rows, top_k, buffers_.to_read(in, dtype_, rows), products);
  queue_.run(ActivateArgs{.dtype = dtype_,
                          .rows = picks,
                          .stride = stride_for(up.outputs),
                          .activation = up.activation,
                          .gated = up.gated,
                          .products = products,
                          .out = expanded});
  multiply(down, sorted, tile_rows, 1, expanded, products);
  queue_.run(SumPicksArgs{.dtype = dtype_,
                          .rows = rows,
                          .stride = down.stacked_outputs,
                          .top_k = top_k,
                          .weights = weights_.take(picks),
                          .results = products,
                          .out = buffers_.to_write(out, dtype_, rows)});
}

SortedPicks Stacks::route(Buffer logits, const LoadedRouter& router, int rows, int tile_rows) {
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
  const int max_tiles = max_pick_tiles(picks, count, tile_rows);
  const SortedPicks sorted{max_tiles, order_.take(picks), tiles_.take(max_tiles)};
  queue_.run(SortPicksArgs{picks, count, tile_rows, experts, counts_.take(count), sorted});
  return sorted;
}

void Stacks::multiply(const LoadedMatrix& stack, const SortedPicks& sorted, int tile_rows,
                      int picks_per_row, const void* in, void* out) {
  if (tile_rows == stack_tile_rows) {
    return queue_.run(ExpertProductArgs{product(stack, in, out), picks_per_row, sorted});
  }
  const FastWeights& weights = stack.fast->weights;
  const FastProduct fast{dtype_, dtype_, weights, stack.bias.get(), stack.stacked_outputs, in, out};
  const auto variant = static_cast<int>(weights.format);
  if (tile_rows == few_rows)
    return queue_.run(FewRowsArgs{fast, 0, picks_per_row, sorted}, variant);
  queue_.run(ManyRowsArgs{fast, picks_per_row, sorted}, variant);
}

/// The last expert gets more picks than any tile holds, and the first and the middle one a few.
void Stacks::compare_kernels(const LoadedMatrix& stack) {
  constexpr int picks = many_rows + 8;
  std::vector<std::int32_t> chosen(picks, stack.count - 1);
  chosen[1] = chosen[20] = chosen[41] = 0;
  chosen[6] = stack.count / 2;
  const DeviceArray<std::int32_t> experts = queue_.copy_of(chosen);
  const auto counts = device_array<std::int32_t>(stack.count);
  const auto order = device_array<std::int32_t>(picks);
  const auto tiles = device_array<PickTile>(picks);
  const auto in_tiles_of = [&](int tile_rows) {
    return [&, tile_rows](const std::byte* in, std::byte* out) {
      const SortedPicks sorted{max_pick_tiles(picks, stack.count, tile_rows), order.get(),
                               tiles.get()};
      queue_.run(SortPicksArgs{picks, stack.count, tile_rows, experts.get(), counts.get(), sorted});
      multiply(stack, sorted, tile_rows, 2, in, out);
    };
  };
  const ProductTrial trial{dtype_, stack.inputs, stack.fast->weights.outputs, stack.stacked_outputs,
                           picks};
  compare_products(trial, {in_tiles_of(few_rows), in_tiles_of(many_rows)},
                   in_tiles_of(stack_tile_rows), queue_);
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
