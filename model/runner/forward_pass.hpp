// Puts a batch on a device and runs a network on it, by replaying a graph where there is one.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "core/step.hpp"
#include "model/device/device.hpp"

namespace troupe {

/// What the device was reserved for. The last of its blocks is that of padding rows.
struct PassLimits {
  const CacheShape& cache;
  StepLimits step;
  std::span<const int> graph_sizes;
};

/// The members of a StepPlan that a network reads, with every input filled in.
struct PassInputs {
  std::span<const TokenId> tokens;
  std::span<const Segment> segments;
  std::span<const BlockId> block_tables;
  std::span<const StateSnapshot> snapshots;
  std::span<const std::int32_t> kept_inputs;  ///< As in `Batch`.
};

class ForwardPass {
 public:
  /// Enqueues the ops for so many rows of the uploaded batch.
  using Network = std::function<void(int rows)>;

  /// Records the graphs.
  ForwardPass(Device& device, const PassLimits& limits, Network network);

  /// Only enqueues.
  void run(const PassInputs& inputs);

 private:
  void record_graphs();
  void stage(const PassInputs& inputs);
  void pad_to(int rows);
  void upload();

  Device& device_;
  Network network_;
  TableShape table_;
  BlockId padding_block_;
  std::vector<int> graph_sizes_;
  std::vector<Graph> graphs_;  ///< One per size.

  // Kept between steps for their capacity.
  std::vector<TokenId> tokens_;
  std::vector<std::int32_t> positions_;
  std::vector<Segment> segments_;
  std::vector<BlockId> block_tables_;
  std::vector<std::int32_t> snapshots_;
  std::vector<std::int32_t> kept_inputs_;
};

}  // namespace troupe
