// Matrix products through cuBLASLt, each shape planned once.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>

#include <cublasLt.h>
#include <cuda_runtime.h>

#include "gpu/runtime/memory.hpp"
#include "gpu/runtime/queue.hpp"
#include "model/device/tensor.hpp"

namespace troupe::cuda {

/// With any but `none`, both factors are E4M3. Each has scales in f32, as [spans, its rows].
enum class Scaling : std::uint8_t { none, by_row, by_span };

/// out[rows, outputs] = in[rows, inputs] times the transpose of weights[outputs, inputs], summed in
/// f32. `outputs` is a whole number of packs, and rows of `inputs` are padded to one.
struct ProductShape {
  int rows = 0;
  int inputs = 0;
  int outputs = 0;
  DType out_dtype = DType::f32;
  int out_stride = 0;  ///< If the rows of `out` are longer than `outputs`.
  Scaling scaling = Scaling::none;
  int weight_stride = 0;  ///< The same for the weights and `inputs`.

  auto operator<=>(const ProductShape&) const = default;
};

/// The first two are multiples of 256, as cuBLASLt assumes when it plans.
struct Factors {
  const void* weights = nullptr;
  const void* in = nullptr;
  const float* weight_scales = nullptr;
  const float* in_scales = nullptr;
};

class Matmul {
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  struct Plan {
    Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation;
    Layout weights;
    Layout in;
    Layout out;
    cublasLtMatmulAlgo_t algorithm{};
  };

 public:
  struct Product {
    const Matmul* matmul;
    const Plan* plan;
    Factors factors;
    void* out;
  };

  explicit Matmul(DType dtype);

  /// False if the toolkit that built this is older than 12.9.
  static bool has_fp8_scales();

  /// Whether cuBLASLt has an algorithm.
  bool can_run(const ProductShape& shape, const Factors& factors, Queue& queue);
  /// `out` is a multiple of 256 too.
  void run(const ProductShape& shape, const Factors& factors, void* out, Queue& queue);

  friend void enqueue(const Product& product, cudaStream_t stream);

 private:
  std::optional<Plan> make_plan(const ProductShape& shape, const Factors& factors) const;

  DType dtype_;
  DeviceArray<std::byte> workspace_;
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
  Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference_;
  /// At most a few shapes for each count of rows.
  std::map<ProductShape, std::optional<Plan>> plans_;
};

void enqueue(const Matmul::Product& product, cudaStream_t stream);

}  // namespace troupe::cuda
