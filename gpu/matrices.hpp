// Single matrices on a GPU, and the ops on them.
#pragma once

#include <cstddef>
#include <optional>

#include "gpu/buffers.hpp"
#include "gpu/coded_products.hpp"
#include "gpu/lora.hpp"
#include "gpu/matmul.hpp"
#include "gpu/runtime/queue.hpp"
#include "gpu/scratch.hpp"
#include "gpu/step_inputs.hpp"
#include "gpu/weights.hpp"
#include "model/device/handle_table.hpp"

namespace troupe::cuda {

class Matrices {
 public:
  Matrices(int capability, Buffers& buffers, FastPaths& fast_paths, Queue& queue)
      : dtype_(buffers.narrow_dtype()),
        buffers_(buffers),
        queue_(queue),
        matmul_(dtype_),
        coded_products_(dtype_, capability, matmul_, fast_paths, queue),
        adapters_(dtype_, queue) {}

  /// Takes the source's first.
  Matrix load_matrix(const StackSource& source);
  /// Makes room for products of so many rows.
  void reserve_rows(int rows);
  void reserve_adapters(const AdapterRoom& room);
  Adapters& adapters() { return adapters_; }

  void embed(Matrix tokens, std::optional<Matrix> positions, const StepInputs& inputs,
             const TokenId* kept_tokens, Buffer out, int rows);
  void add_token_types(Matrix types, const StepInputs& inputs, Buffer out, int rows);
  void linear(Buffer in, Matrix matrix, Buffer out, int rows);

 private:
  /// Checks that it has the row `max_id`, as wide as `out`.
  EmbeddingTable table(Matrix handle, int max_id, Buffer out) const;
  void reserve_gate_scratch(int rows, int width);

  DType dtype_;
  Buffers& buffers_;
  Queue& queue_;
  Matmul matmul_;
  CodedProducts coded_products_;
  Adapters adapters_;
  HandleTable<Matrix, LoadedMatrix> matrices_;
  Scratch<std::byte> gate_scratch_;  ///< A gated matrix's two products.
  int gate_rows_ = 0;
  int gate_width_ = 0;
};

}  // namespace troupe::cuda
