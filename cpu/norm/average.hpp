// The mean of a run of rows.
#pragma once

#include <span>

#include "cpu/runtime/rows.hpp"
#include "cpu/runtime/thread_pool.hpp"
#include "model/device/device.hpp"

namespace troupe::cpu {

/// Device::average. Each sum is one chain in row order.
void average_rows(const Rows& in, std::span<const RowRun> runs, const Rows& out, ThreadPool& pool);

}  // namespace troupe::cpu
