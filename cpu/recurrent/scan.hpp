// The delta rule and the selective scan, one position after another.
//
// There is no form that takes a chunk of positions at once, since its bits would depend on where
// the chunks fall. A head's state stays in the near caches for all of a segment's rows instead.
#pragma once

#include "cpu/recurrent/layer_state.hpp"
#include "cpu/runtime/rows.hpp"
#include "cpu/runtime/thread_pool.hpp"
#include "model/device/recurrence.hpp"

namespace troupe::cpu {

/// Fails a check unless `scan_rows` can follow it.
void check_scan(const ScanSpec& spec);

struct ScanJob {
  Rows qkv;
  Rows gates;
  const ScanSpec& spec;
  LayerState state;
  Rows out;
};

/// Device::scan. A unit of state is a run of bands, each [key size, a few of the value's columns].
void scan_rows(const ScanJob& job, ThreadPool& pool);

}  // namespace troupe::cpu
