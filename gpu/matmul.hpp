// Matrix products through cuBLASLt, each shape planned once.
#pragma once

#include <compare>
#include <map>

#include <cublasLt.h>
#include <cuda_runtime.h>

#include "gpu/runtime/memory.hpp"
#include "gpu/runtime/queue.hpp"
#include "model/device/tensor.hpp"

namespace troupe::cuda {

/// out[rows, outputs] = in[rows, inputs] times the transpose of weights[outputs, inputs], summed in
/// f32. `outputs` is a whole number of packs, and rows of `inputs` are padded to one.
struct ProductShape {
  int rows = 0;
  int inputs = 0;
  int outputs = 0;
  DType out_dtype = DType::f32;
  int out_stride = 0;  ///< If the rows of `out` are longer than `outputs`.

  auto operator<=>(const ProductShape&) const = default;
};

class Matmul {
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  struct Plan {
    Layout weights;
    Layout in;
    Layout out;
    cublasLtMatmulAlgo_t algorithm{};
  };

 public:
  struct Product {
    const Matmul* matmul;
    const Plan* plan;
    const void* weights;
    const void* in;
    void* out;
  };

  explicit Matmul(DType dtype);

  /// The addresses are multiples of 256, as cuBLASLt assumes when it plans.
  void run(const ProductShape& shape, const void* weights, const void* in, void* out, Queue& queue);

  friend void enqueue(const Product& product, cudaStream_t stream);

 private:
  Plan make_plan(const ProductShape& shape) const;

  DType dtype_;
  DeviceArray<std::byte> workspace_;
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
  Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference_;
  std::map<ProductShape, Plan> plans_;  ///< At most a few shapes for each count of rows.
};

void enqueue(const Matmul::Product& product, cudaStream_t stream);

}  // namespace troupe::cuda
