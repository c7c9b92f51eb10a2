// Queues products with quantized matrices, and shares out their work together.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/coded/coded_kernels.hpp"
#include "cpu/runtime/memory.hpp"
#include "cpu/runtime/thread_pool.hpp"

namespace troupe::cpu {

class CodedLinear {
 public:
  explicit CodedLinear(ThreadPool& pool);

  /// Makes room to prepare an input of this size.
  void reserve(int rows, int width);

  /// The product is complete after the next `finish`.
  void add(const Rows& in, CodedWeights weights, const Rows& out, const RowUpdate* updates);
  void finish();

 private:
  struct Input {
    Rows rows;
    const InputForm* form = nullptr;
    InputWord* words = nullptr;
    int end_tile = 0;  ///< Counted through all the inputs.
  };

  /// One section's product. Its tasks are [blocks of rows, first panels].
  struct Job {
    CodedTask task;
    int block_rows = 0;
    int end_task = 0;  ///< Counted through all the jobs.
  };

  const InputWord* input_for(const Rows& rows, const InputForm& form);
  void prepare_inputs();
  void plan_tasks();

  ThreadPool& pool_;
  Mapping room_;
  std::int64_t used_words_ = 0;
  std::vector<Input> inputs_;
  std::vector<Job> jobs_;
};

}  // namespace troupe::cpu
