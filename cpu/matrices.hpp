// The matrices that a CPU device has loaded, each packed as its options and this CPU call for.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "cpu/cpu_device.hpp"
#include "cpu/matmul/packed_matrix.hpp"
#include "cpu/runtime/memory.hpp"
#include "cpu/runtime/memory_budget.hpp"
#include "cpu/runtime/rows.hpp"
#include "cpu/runtime/thread_pool.hpp"
#include "cpu/runtime/uploaded_batch.hpp"
#include "model/device/handle_table.hpp"

namespace troupe::cpu {

class Matrices {
 public:
  Matrices(const CpuOptions& options, MemoryBudget& budget, Arena& arena, ThreadPool& pool);

  /// What the device's description says of the packing, after a comma. It may be empty.
  std::string_view note() const;

  Matrix load_matrix(const MatrixSpec& spec);
  Stack load_stack(int count, const StackSource& source);

  const PackedMatrix& operator[](Matrix matrix) const { return matrices_[matrix]; }
  const std::vector<PackedMatrix>& operator[](Stack stack) const { return stacks_[stack]; }

  /// Device::embed.
  void embed(Matrix tokens, std::optional<Matrix> positions, const UploadedBatch& batch,
             const Rows& out) const;
  void add_token_types(Matrix types, const UploadedBatch& batch, const Rows& out) const;

 private:
  PackedMatrix pack(MatrixSpec spec);
  void add_embeddings(const PackedMatrix& table, std::span<const std::int32_t> ids,
                      const Rows& sums) const;

  Encoding encoding_;
  bool int4_;
  bool byte_activations_;
  MemoryBudget& budget_;
  Arena& arena_;
  ThreadPool& pool_;
  HandleTable<Matrix, PackedMatrix> matrices_;
  HandleTable<Matrix, float> embedding_scales_;
  HandleTable<Stack, std::vector<PackedMatrix>> stacks_;
};

}  // namespace troupe::cpu
