// Turns a row of logits into a token and its logprobs.
#pragma once

#include <cstdint>
#include <span>

#include "core/step.hpp"
#include "cpu/runtime/memory.hpp"
#include "cpu/runtime/rows.hpp"
#include "cpu/runtime/thread_pool.hpp"
#include "model/device/sample_job.hpp"

namespace troupe::cpu {

/// The draw walks the tokens that are left in id order.
class Sampler {
 public:
  explicit Sampler(ThreadPool& pool) : pool_(pool) {}

  /// Makes room for rows of logits this wide.
  void reserve(int width);

  void run(const Rows& logits, const SampleJob& job, std::span<DrawnToken> results);

 private:
  ThreadPool& pool_;
  std::int64_t stride_ = 0;
  Mapping scratch_;  ///< [threads, 4, stride_]
};

}  // namespace troupe::cpu
