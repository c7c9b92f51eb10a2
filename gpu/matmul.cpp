#include "gpu/matmul.hpp"

#include <stdexcept>

#include <fmt/core.h>

#include "gpu/kernels/sizes.hpp"

namespace troupe::cuda {
namespace {

constexpr std::uint64_t workspace_bytes = 32 << 20;  // What cuBLAS recommends for Hopper.

void check_blas(cublasStatus_t status, const char* doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw std::runtime_error(
      fmt::format("cuBLASLt failed while {}: {}", doing, cublasLtGetStatusString(status)));
}

cudaDataType_t blas_type(DType dtype) {
  if (dtype == DType::f32) return CUDA_R_32F;
  return dtype == DType::f16 ? CUDA_R_16F : CUDA_R_16BF;
}

/// cuBLASLt is column-major, so it sees each of our matrices transposed.
cublasLtMatrixLayout_t new_layout(DType dtype, int rows, int width, int stride = 0) {
  cublasLtMatrixLayout_t layout = nullptr;
  if (stride == 0) stride = stride_for(width);
  check_blas(cublasLtMatrixLayoutCreate(&layout, blas_type(dtype), width, rows, stride),
             "describing a matrix");
  return layout;
}

template <class Value>
void prefer(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t attribute,
            Value value) {
  check_blas(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof(value)),
             "setting a preference");
}

}  // namespace

Matmul::Matmul(DType dtype) : dtype_(dtype), workspace_(device_array<std::byte>(workspace_bytes)) {
  cublasLtHandle_t handle = nullptr;
  check_blas(cublasLtCreate(&handle), "starting");
  handle_.reset(handle);

  cublasLtMatmulDesc_t operation = nullptr;
  check_blas(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F),
             "describing a product");
  operation_.reset(operation);
  const std::int32_t transposed = CUBLAS_OP_T;
  check_blas(cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA, &transposed,
                                            sizeof(transposed)),
             "describing a product");

  cublasLtMatmulPreference_t preference = nullptr;
  check_blas(cublasLtMatmulPreferenceCreate(&preference), "making preferences");
  preference_.reset(preference);
  prefer<std::uint64_t>(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes);
  // The other schemes add a split product's parts up in 16 bits.
  prefer<std::uint32_t>(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                        CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
}

void Matmul::run(const ProductShape& shape, const void* weights, const void* in, void* out,
                 Queue& queue) {
  auto found = plans_.find(shape);
  if (found == plans_.end()) {
    queue.wait_for_sums();  // It may need a new kernel.
    found = plans_.emplace(shape, make_plan(shape)).first;
  }
  queue.run(Product{this, &found->second, weights, in, out});
}

Matmul::Plan Matmul::make_plan(const ProductShape& shape) const {
  Plan plan;
  plan.weights.reset(new_layout(dtype_, shape.outputs, shape.inputs));
  plan.in.reset(new_layout(dtype_, shape.rows, shape.inputs));
  plan.out.reset(new_layout(shape.out_dtype, shape.rows, shape.outputs, shape.out_stride));
  cublasLtMatmulHeuristicResult_t best{};
  int count = 0;
  check_blas(cublasLtMatmulAlgoGetHeuristic(handle_.get(), operation_.get(), plan.weights.get(),
                                            plan.in.get(), plan.out.get(), plan.out.get(),
                                            preference_.get(), 1, &best, &count),
             "planning a product");
  if (count == 0) {
    throw std::runtime_error(fmt::format("cuBLASLt cannot multiply {} rows by a {} by {} matrix",
                                         shape.rows, shape.outputs, shape.inputs));
  }
  check_blas(best.state, "planning a product");
  plan.algorithm = best.algo;
  return plan;
}

void enqueue(const Matmul::Product& product, cudaStream_t stream) {
  const Matmul& matmul = *product.matmul;
  const auto& plan = *product.plan;
  const float one = 1;
  const float zero = 0;
  check_blas(cublasLtMatmul(matmul.handle_.get(), matmul.operation_.get(), &one, product.weights,
                            plan.weights.get(), product.in, plan.in.get(), &zero, product.out,
                            plan.out.get(), product.out, plan.out.get(), &plan.algorithm,
                            matmul.workspace_.get(), workspace_bytes, stream),
             "multiplying");
}

}  // namespace troupe::cuda
