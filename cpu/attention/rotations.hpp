// A rope's rotation for each row of a step.
//
// They are computed once a step for all the layers, which costs less than a table of every position
// would in memory and at start-up.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "cpu/runtime/thread_pool.hpp"
#include "model/device/device.hpp"

namespace troupe::cpu {

class Rotations {
 public:
  explicit Rotations(RopeSpec spec) : spec_(std::move(spec)) {}

  /// The elements of a head that are rotated.
  int width() const { return 2 * static_cast<int>(spec_.inverse_frequencies.size()); }

  void reserve(int max_rows);
  /// Says that the batch has changed.
  void forget() { is_computed_ = false; }
  /// Does nothing the second time in a step.
  void compute(std::span<const std::int32_t> positions, ThreadPool& pool);

  /// These turn consecutive heads of a row in place.
  void turn_keys(int row, float* heads, int count, int head_size) const;
  void turn_queries(int row, float* heads, int count, int head_size) const;

 private:
  RopeSpec spec_;
  std::vector<float> rotations_;     ///< [rows, width]
  std::vector<float> query_scales_;  ///< [rows]
  bool is_computed_ = false;
};

}  // namespace troupe::cpu
