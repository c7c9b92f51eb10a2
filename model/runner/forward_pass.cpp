#include "model/runner/forward_pass.hpp"

#include <algorithm>
#include <utility>

namespace troupe {

ForwardPass::ForwardPass(Device& device, const PassLimits& limits, Network network)
    : device_(device),
      network_(std::move(network)),
      table_(limits.cache.table),
      padding_block_(limits.step.num_blocks - 1),
      graph_sizes_(limits.graph_sizes.begin(), limits.graph_sizes.end()) {
  tokens_.reserve(limits.step.max_rows);
  positions_.reserve(limits.step.max_rows);
  segments_.reserve(limits.step.max_segments);
  block_tables_.reserve(limits.step.max_table_entries(limits.cache));
  snapshots_.reserve(limits.step.max_rows);
  record_graphs();
}

void ForwardPass::run(const PassInputs& inputs) {
  stage(inputs);
  const auto rows = static_cast<int>(inputs.tokens.size());
  const bool decoding = inputs.segments.size() == inputs.tokens.size();
  const auto size = std::ranges::lower_bound(graph_sizes_, rows);
  if (decoding && size != graph_sizes_.end()) {
    pad_to(*size);
    upload();
    device_.replay(graphs_[size - graph_sizes_.begin()]);
  } else {
    upload();
    network_(rows);
  }
}

void ForwardPass::record_graphs() {
  for (const int rows : graph_sizes_) {
    // A device picks its kernels by the kind of batch that it last saw.
    stage({});
    pad_to(rows);
    upload();
    network_(rows);  // A library may load a kernel at its first use, which cannot be recorded.
    device_.begin_graph();
    network_(rows);
    graphs_.push_back(device_.end_graph());
    device_.synchronize();
  }
}

void ForwardPass::stage(const PassInputs& inputs) {
  tokens_.assign(inputs.tokens.begin(), inputs.tokens.end());
  segments_.assign(inputs.segments.begin(), inputs.segments.end());
  block_tables_.assign(inputs.block_tables.begin(), inputs.block_tables.end());
  std::ranges::replace(block_tables_, no_block, padding_block_);
  snapshots_.assign(inputs.snapshots.empty() ? 0 : tokens_.size(), -1);
  for (const StateSnapshot& snapshot : inputs.snapshots)
    snapshots_[snapshot.row] = snapshot.table_offset;
  kept_inputs_.assign(inputs.kept_inputs.begin(), inputs.kept_inputs.end());
  positions_.clear();
  for (const Segment& segment : segments_) {
    for (int i = 0; i < segment.num_rows; ++i) positions_.push_back(segment.first_position + i);
  }
}

void ForwardPass::pad_to(int rows) {
  for (auto row = static_cast<int>(tokens_.size()); row < rows; ++row) {
    tokens_.push_back(0);
    positions_.push_back(0);
    segments_.push_back({.first_row = row,
                         .num_rows = 1,
                         .table_offset = static_cast<std::int32_t>(block_tables_.size())});
    block_tables_.insert(block_tables_.end(), table_.size(1), padding_block_);
    if (!snapshots_.empty()) snapshots_.push_back(-1);
    if (!kept_inputs_.empty()) kept_inputs_.push_back(-1);
  }
}

void ForwardPass::upload() {
  device_.upload({tokens_, positions_, segments_, block_tables_, snapshots_, kept_inputs_});
}

}  // namespace troupe
