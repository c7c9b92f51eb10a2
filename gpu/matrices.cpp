#include "gpu/matrices.hpp"

#include <algorithm>
#include <utility>

#include "core/support/check.hpp"
#include "gpu/kernels/row_kernels.hpp"
#include "gpu/kernels/sizes.hpp"

namespace troupe::cuda {

Matrix Matrices::load_matrix(const StackSource& source) {
  LoadedMatrix matrix = load(1, source, dtype_, queue_);
  if (matrix.gated) reserve_gate_scratch(gate_rows_, matrix.stacked_outputs);
  if (!matrix.weights) coded_products_.prepare(matrix);
  return matrices_.add(std::move(matrix));
}

void Matrices::reserve_rows(int rows) {
  reserve_gate_scratch(round_up(rows, padded_row_unit), gate_width_);
  coded_products_.reserve_rows(rows);
}

void Matrices::reserve_adapters(const AdapterRoom& room) {
  adapters_.reserve(room,
                    [this](Matrix matrix) -> const LoadedMatrix& { return matrices_[matrix]; });
}

void Matrices::embed(Matrix tokens, std::optional<Matrix> positions, const StepInputs& inputs,
                     const TokenId* kept_tokens, Buffer out, int rows) {
  TROUPE_CHECK(rows <= inputs.num_rows());
  queue_.run(EmbedArgs{
      .dtype = dtype_,
      .rows = rows,
      .stride = stride_for(buffers_.width(out)),
      .inputs = inputs.rows(),
      .kept_tokens = kept_tokens,
      .tokens = table(tokens, inputs.max_token(), out),
      .token_scale = matrices_[tokens].embedding_scale,
      .positions = positions ? table(*positions, inputs.max_position(), out) : EmbeddingTable{},
      .out = as_floats(buffers_.to_write(out, DType::f32, rows))});
}

void Matrices::add_token_types(Matrix types, const StepInputs& inputs, Buffer out, int rows) {
  TROUPE_CHECK(rows <= inputs.num_rows());
  queue_.run(AddTypesArgs{.dtype = dtype_,
                          .rows = rows,
                          .stride = stride_for(buffers_.width(out)),
                          .inputs = inputs.rows(),
                          .num_types = matrices_[types].outputs,
                          .types = table(types, 0, out),
                          .out = as_floats(buffers_.to_update(out, DType::f32, rows))});
}

void Matrices::linear(Buffer in, Matrix matrix, Buffer out, int rows) {
  const LoadedMatrix& loaded = matrices_[matrix];
  TROUPE_CHECK(in != out);
  TROUPE_CHECK(buffers_.width(in) == loaded.inputs && buffers_.width(out) == loaded.outputs);
  if (rows == 0) return;
  const DType out_dtype =
      buffers_.precision(out) == Precision::float32 && !loaded.gated ? DType::f32 : dtype_;
  const std::byte* input = buffers_.to_read(in, dtype_, rows);
  std::byte* output = buffers_.to_write(out, out_dtype, rows);
  std::byte* products =
      loaded.gated ? gate_scratch_.take(size_of(dtype_) * rows * loaded.stacked_outputs) : output;
  const ProductShape shape{rows, loaded.inputs, loaded.stacked_outputs, out_dtype};
  if (loaded.weights) {
    matmul_.run(shape, {loaded.weights.get(), input}, products, queue_);
  } else {
    coded_products_.run(shape, loaded, input, products);
  }
  adapters_.add_updates(matrix, input, products, out_dtype, rows);
  if (!loaded.gated && !loaded.bias && loaded.activation.kind == Activation::none) return;
  queue_.run(ActivateArgs{.dtype = out_dtype,
                          .rows = rows,
                          .stride = stride_for(loaded.outputs),
                          .activation = loaded.activation,
                          .gated = loaded.gated,
                          .bias = loaded.bias.get(),
                          .products = products,
                          .out = output},
             out_dtype == DType::f32 ? 1 : 0);
}

EmbeddingTable Matrices::table(Matrix handle, int max_id, Buffer out) const {
  const LoadedMatrix& matrix = matrices_[handle];
  TROUPE_CHECK(!matrix.gated && matrix.inputs == buffers_.width(out) && max_id < matrix.outputs);
  return {matrix.weights.get(), matrix.coded.weights()};
}

void Matrices::reserve_gate_scratch(int rows, int width) {
  gate_rows_ = std::max(rows, gate_rows_);
  gate_width_ = std::max(width, gate_width_);
  gate_scratch_.reserve(size_of(dtype_) * gate_rows_ * gate_width_);
}

}  // namespace troupe::cuda
