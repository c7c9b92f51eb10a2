// Stacks of matrices on a GPU, and the ops on them. Routing never leaves the GPU, so a graph can
// hold a mixture.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gpu/buffers.hpp"
#include "gpu/kernels/stack_kernels.hpp"
#include "gpu/runtime/fast_paths.hpp"
#include "gpu/runtime/queue.hpp"
#include "gpu/scratch.hpp"
#include "gpu/weights.hpp"
#include "model/device/handle_table.hpp"

namespace troupe::cuda {

class Stacks {
 public:
  Stacks(Buffers& buffers, FastPaths& fast_paths, Queue& queue)
      : dtype_(buffers.narrow_dtype()), buffers_(buffers), fast_paths_(fast_paths), queue_(queue) {}

  Stack load_stack(int count, const StackSource& source);
  Mixture load_mixture(const Routing& routing, Stack up, Stack down, int max_rows);

  void linear_by_head(Buffer in, Stack stack, Buffer out, int rows);
  void mix_experts(Buffer in, Buffer logits, const Mixture& mixture, Buffer out, int rows);

 private:
  struct LoadedRouter {
    RoutingRule rule;
    DeviceArray<float> bias;
    DeviceArray<float> scales;
  };

  /// Leaves each pick's weight in `weights_`.
  SortedPicks route(Buffer logits, const LoadedRouter& router, int rows, int tile_rows);
  /// The size of the tiles says which kernel: `stack_tile_rows` is the simple one's.
  void multiply(const LoadedMatrix& stack, const SortedPicks& sorted, int tile_rows,
                int picks_per_row, const void* in, void* out);
  void compare_kernels(const LoadedMatrix& stack);
  /// With rows as wide as one matrix takes and gives.
  StackProduct product(const LoadedMatrix& stack, const void* in, void* out) const;

  DType dtype_;
  Buffers& buffers_;
  FastPaths& fast_paths_;
  Queue& queue_;
  HandleTable<Stack, LoadedMatrix> stacks_;
  HandleTable<ExpertRouter, LoadedRouter> routers_;

  Scratch<std::int32_t> counts_;  ///< [experts]
  Scratch<PickTile> tiles_;
  // The rest have a row for each pick.
  Scratch<std::int32_t> experts_;
  Scratch<std::int32_t> order_;
  Scratch<float> weights_;
  Scratch<std::byte> products_;  ///< Those of `up`, and later those of `down`.
  Scratch<std::byte> expanded_;
};

}  // namespace troupe::cuda
