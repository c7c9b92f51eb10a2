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
  if (dtype == DType::fp8) return CUDA_R_8F_E4M3;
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

template <class Value>
void describe(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t attribute,
              Value value) {
  check_blas(cublasLtMatmulDescSetAttribute(operation, attribute, static_cast<const void*>(&value),
                                            sizeof(value)),
             "describing a product");
}

void set_scaling([[maybe_unused]] cublasLtMatmulDesc_t operation,
                 [[maybe_unused]] Scaling scaling) {
#if CUBLAS_VERSION >= 120900
  const std::int32_t mode = scaling == Scaling::by_row ? CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F
                                                       : CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F;
  describe(operation, CUBLASLT_MATMUL_DESC_A_SCALE_MODE, mode);
  describe(operation, CUBLASLT_MATMUL_DESC_B_SCALE_MODE, mode);
#endif
}

/// Matrices of one shape share a plan, so this comes before each product.
void point_to_scales(cublasLtMatmulDesc_t operation, const Factors& factors) {
  if (factors.weight_scales == nullptr) return;
  describe<const void*>(operation, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, factors.weight_scales);
  describe<const void*>(operation, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, factors.in_scales);
}

}  // namespace

bool Matmul::has_fp8_scales() {
  return CUBLAS_VERSION >= 120900;
}

Matmul::Matmul(DType dtype) : dtype_(dtype), workspace_(device_array<std::byte>(workspace_bytes)) {
  cublasLtHandle_t handle = nullptr;
  check_blas(cublasLtCreate(&handle), "starting");
  handle_.reset(handle);

  cublasLtMatmulPreference_t preference = nullptr;
  check_blas(cublasLtMatmulPreferenceCreate(&preference), "making preferences");
  preference_.reset(preference);
  prefer<std::uint64_t>(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes);
  // The other schemes add a split product's parts up in 16 bits.
  prefer<std::uint32_t>(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                        CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
}

bool Matmul::can_run(const ProductShape& shape, const Factors& factors, Queue& queue) {
  auto found = plans_.find(shape);
  if (found == plans_.end()) {
    queue.wait_for_sums();  // It may need a new kernel.
    found = plans_.emplace(shape, make_plan(shape, factors)).first;
  }
  return found->second.has_value();
}

void Matmul::run(const ProductShape& shape, const Factors& factors, void* out, Queue& queue) {
  if (!can_run(shape, factors, queue)) {
    throw std::runtime_error(fmt::format("cuBLASLt cannot multiply {} rows by a {} by {} matrix",
                                         shape.rows, shape.outputs, shape.inputs));
  }
  queue.run(Product{this, &*plans_.at(shape), factors, out});
}

std::optional<Matmul::Plan> Matmul::make_plan(const ProductShape& shape,
                                              const Factors& factors) const {
  Plan plan;
  cublasLtMatmulDesc_t operation = nullptr;
  check_blas(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F),
             "describing a product");
  plan.operation.reset(operation);
  describe<std::int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  if (shape.scaling != Scaling::none) set_scaling(operation, shape.scaling);
  point_to_scales(operation, factors);
  const DType dtype = shape.scaling == Scaling::none ? dtype_ : DType::fp8;
  plan.weights.reset(new_layout(dtype, shape.outputs, shape.inputs, shape.weight_stride));
  plan.in.reset(new_layout(dtype, shape.rows, shape.inputs));
  plan.out.reset(new_layout(shape.out_dtype, shape.rows, shape.outputs, shape.out_stride));
  cublasLtMatmulHeuristicResult_t best{};
  int count = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      handle_.get(), operation, plan.weights.get(), plan.in.get(), plan.out.get(), plan.out.get(),
      preference_.get(), 1, &best, &count);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return std::nullopt;
  check_blas(status, "planning a product");
  if (count == 0) return std::nullopt;
  check_blas(best.state, "planning a product");
  plan.algorithm = best.algo;
  return plan;
}

void enqueue(const Matmul::Product& product, cudaStream_t stream) {
  const Matmul& matmul = *product.matmul;
  const auto& plan = *product.plan;
  const Factors& factors = product.factors;
  const float one = 1;
  const float zero = 0;
  point_to_scales(plan.operation.get(), factors);
  check_blas(cublasLtMatmul(matmul.handle_.get(), plan.operation.get(), &one, factors.weights,
                            plan.weights.get(), factors.in, plan.in.get(), &zero, product.out,
                            plan.out.get(), product.out, plan.out.get(), &plan.algorithm,
                            matmul.workspace_.get(), workspace_bytes, stream),
             "multiplying");
}

}  // namespace troupe::cuda
