// Where one layer's recurrent state lies, for each sequence of a step.
#pragma once

#include "core/support/check.hpp"
#include "cpu/runtime/block_store.hpp"
#include "cpu/runtime/uploaded_batch.hpp"

namespace troupe::cpu {

struct LayerState {
  const BlockStore& blocks;
  const UploadedBatch& batch;
  const StateLayer& layer;

  void check_units(int count, int floats) const {
    TROUPE_CHECK(layer.num_units == count && layer.unit_bytes >= floats * size_of(DType::f32));
  }

  float* unit(const Segment& segment, int index) const {
    return blocks.state(batch.table_of(segment.first_row), layer, index);
  }

  /// What takes a copy of the unit as it is just after a row, or null.
  float* snapshot(int row, int index) const {
    const BlockId* table = batch.snapshot_of(row);
    return table == nullptr ? nullptr : blocks.state(table, layer, index);
  }
};

}  // namespace troupe::cpu
