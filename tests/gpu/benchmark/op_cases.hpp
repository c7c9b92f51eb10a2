// The ops that are timed one by one, in the shapes of Llama-3.1-8B and of Qwen3-30B-A3B's experts.
#pragma once

#include <functional>
#include <vector>

#include <boost/json/object.hpp>

#include "model/device/device.hpp"
#include "tests/gpu/benchmark/workloads.hpp"

namespace troupe::test {

/// What an op's set-up works with.
class OpRig {
 public:
  OpRig(Device& timed, int most_rows) : device(timed), max_rows(most_rows) {}

  /// A buffer that holds random rows in every step.
  Buffer input(int width, Precision precision = Precision::usual);
  /// Uploads the step, and fills the inputs.
  void feed(const Workload& work);

  Device& device;
  int max_rows;

 private:
  struct Input {
    Matrix table;
    Buffer wide;
    std::optional<Norm> narrowing;
    Buffer narrow;
  };

  std::vector<Input> inputs_;
};

struct LoadedOp {
  /// Enqueues it for so many rows. `copy` says which copy of its weights or cache to read.
  std::function<void(int copy, int rows)> run;
  /// Writes the uploaded rows to every copy of the cache. Only attention has it.
  std::function<void(int rows)> store;
};

struct OpStep {
  Workload work;
  double bytes = 0;  ///< The least that it must move.
  double flops = 0;
};

struct OpCase {
  std::string name;
  boost::json::object spec;   ///< For a baseline to do the same work.
  std::vector<OpStep> steps;  ///< The first has the most rows.
  std::function<LoadedOp(OpRig& rig)> load;
  int copies = 1;  ///< Enough that they do not stay in the L2 cache.
  bool has_fp8_cache = false;
  bool can_record = true;
  AttentionShape attention{1, 1, 16};
};

std::vector<OpCase> list_op_cases(bool is_tiny);

}  // namespace troupe::test
