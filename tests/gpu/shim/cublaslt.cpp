// cuBLASLt's products of column-major matrices, without epilogues, summed in float32.
//
// The fault "fp8_scales" makes an FP8 product misread its scales, and "fp8_missing" finds none.
#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include <cublasLt.h>

#include "model/device/codec.hpp"
#include "model/device/convert.hpp"
#include "tests/gpu/shim/state.hpp"

namespace troupe::shim {

struct BlasHandle {
  int gpu = 0;
};

struct FactorScales {
  std::int32_t mode = 0;
  const float* values = nullptr;
};

struct MatmulDescription {
  std::int32_t a_operation = CUBLAS_OP_N;
  FactorScales a_scales;
  FactorScales b_scales;
};

struct MatrixLayout {
  DType dtype = DType::f32;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t stride = 0;  ///< Between columns, in elements.

  std::size_t column_offset(std::int64_t column) const { return column * stride * size_of(dtype); }
  std::size_t bytes() const { return column_offset(columns - 1) + rows * size_of(dtype); }
  bool operator==(const MatrixLayout&) const = default;
};

struct MatmulPreference {
  std::uint64_t max_workspace_bytes = 0;
  std::uint32_t reduction_schemes = 0;
};

namespace {

/// Of the workspace, and what the heuristic assumes of matrices unless it is told otherwise.
constexpr std::uintptr_t alignment = 256;
constexpr std::uint64_t wanted_workspace_bytes = 4096;

/// The rows of a factor that share a scale. The scales are [spans, columns] in row-major order.
std::int64_t span_of(const FactorScales& scales, const MatrixLayout& layout) {
  return scales.mode == CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F ? 128 : layout.rows;
}

struct Problem {
  bool transpose_a = false;
  FactorScales a_scales;
  FactorScales b_scales;
  MatrixLayout a;
  MatrixLayout b;
  MatrixLayout c;
  MatrixLayout d;

  bool is_fp8() const { return a.dtype == DType::fp8; }

  const char* broken_fp8_rule() const {
    if (!transpose_a) return "an FP8 product must transpose A";
    if (a.stride % 16 != 0 || b.stride % 16 != 0 || a.rows % 16 != 0 ||
        d.column_offset(1) % 16 != 0 || d.rows * size_of(d.dtype) % 16 != 0) {
      return "an FP8 product's columns are not multiples of 16 bytes";
    }
    if (a_scales.mode != b_scales.mode || a_scales.mode == 0) return "unlike or scalar scales";
    if (a_scales.mode == CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F &&
        (d.rows % 4 != 0 || d.columns % 4 != 0)) {
      return "with scales for each 128, M and N must be multiples of 4";
    }
    for (const auto& [scales, layout] : {std::pair(a_scales, a), std::pair(b_scales, b)}) {
      const std::int64_t spans = (layout.rows - 1) / span_of(scales, layout) + 1;
      if (reinterpret_cast<std::uintptr_t>(scales.values) % 16 != 0 ||
          !is_on_gpu(host_thread().gpu, scales.values, spans * layout.columns * sizeof(float))) {
        return "scales are misaligned or outside the GPU's allocations";
      }
    }
    return nullptr;
  }

  const char* broken_rule() const {
    const bool takes_d = is_fp8() ? d.dtype != DType::fp8 : d.dtype == a.dtype;
    if (a.dtype != b.dtype || !(takes_d || d.dtype == DType::f32)) {
      return "cuBLASLt has no product of these types";
    }
    if (const char* rule = is_fp8() ? broken_fp8_rule() : nullptr) return rule;
    if (!is_fp8() && (a_scales.values != nullptr || a_scales.mode != 0))
      return "only FP8 has scales";
    if (c != d) return "C and D differ in layout";
    const auto [m, k] = transpose_a ? std::pair(a.columns, a.rows) : std::pair(a.rows, a.columns);
    return m == d.rows && k == b.rows && b.columns == d.columns ? nullptr : "shapes do not match";
  }

  std::uint64_t digest() const {
    std::uint64_t digest = transpose_a;
    for (const auto& [dtype, rows, columns, stride] : {a, b, d}) {
      for (const std::int64_t part : {static_cast<std::int64_t>(dtype), rows, columns, stride}) {
        digest = digest * 1000003 + part;
      }
    }
    return digest;
  }
};

std::vector<float> widen_fp8(const void* data, const MatrixLayout& layout, FactorScales scales) {
  const std::int64_t span = span_of(scales, layout);
  const std::int64_t slip = has_fault("fp8_scales") ? 1 : 0;
  std::vector<float> values;
  for (std::int64_t column = 0; column < layout.columns; ++column) {
    const auto* codes = static_cast<const std::uint8_t*>(data) + layout.column_offset(column);
    for (std::int64_t row = 0; row < layout.rows; ++row) {
      values.push_back(from_e4m3(codes[row]) *
                       scales.values[row / span * layout.columns + (column ^ slip)]);
    }
  }
  return values;
}

std::vector<float> widen_matrix(const void* data, const MatrixLayout& layout, FactorScales scales) {
  if (layout.dtype == DType::fp8) return widen_fp8(data, layout, scales);
  std::vector<float> values(layout.rows * layout.columns);
  for (std::int64_t column = 0; column < layout.columns; ++column) {
    widen(static_cast<const std::byte*>(data) + layout.column_offset(column), layout.dtype,
          std::span(values).subspan(column * layout.rows, layout.rows));
  }
  return values;
}

void multiply(const Problem& problem, float alpha, const void* a, const void* b, void* d) {
  const std::vector<float> left = widen_matrix(a, problem.a, problem.a_scales);
  const std::vector<float> right = widen_matrix(b, problem.b, problem.b_scales);
  const std::int64_t m = problem.d.rows;
  const std::int64_t k = problem.b.rows;
  std::vector<float> sums(m);
  for (std::int64_t column = 0; column < problem.d.columns; ++column) {
    for (std::int64_t row = 0; row < m; ++row) {
      float sum = 0;
      for (std::int64_t i = 0; i < k; ++i) {
        sum += left[problem.transpose_a ? row * k + i : i * m + row] * right[column * k + i];
      }
      sums[row] = alpha * sum;
    }
    narrow(sums, problem.d.dtype, static_cast<std::byte*>(d) + problem.d.column_offset(column));
  }
}

bool usable(int gpu, const void* start, std::size_t size) {
  return reinterpret_cast<std::uintptr_t>(start) % alignment == 0 && is_on_gpu(gpu, start, size);
}

bool overlap(const void* a, std::size_t a_size, const void* b, std::size_t b_size) {
  const auto a_start = reinterpret_cast<std::uintptr_t>(a);
  const auto b_start = reinterpret_cast<std::uintptr_t>(b);
  return a_start < b_start + b_size && b_start < a_start + a_size;
}

cublasStatus_t refuse_blas(const char* rule) {
  violate(rule);
  return CUBLAS_STATUS_INVALID_VALUE;
}

template <class T>
cublasStatus_t create(T** handle, T object) {
  const Call call;
  *handle = new T(object);
  ++state().library_objects;
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t destroy(T* handle) {
  const Call call;
  delete handle;
  --state().library_objects;
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t set_attribute(T& attribute, const void* value, std::size_t size) {
  const Call call;
  if (size != sizeof attribute) return refuse_blas("an attribute has the wrong size");
  std::memcpy(static_cast<void*>(&attribute), value, size);
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace
}  // namespace troupe::shim

using namespace troupe::shim;

const char* cublasLtGetStatusString(cublasStatus_t status) {
  const Call call;
  return explain(std::array{"success", "bad argument", "GPU fault", "not supported"}.at(status));
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return create(handle, {host_thread().gpu});
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return destroy(handle);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* description,
                                        cublasComputeType_t /*compute_type*/,
                                        cudaDataType_t scale_type) {
  if (scale_type == CUDA_R_32F) return create(description, {});
  const Call call;
  return refuse_blas("float32 sums need float32 scales");
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t description) {
  return destroy(description);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t description,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, std::size_t size) {
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_A_SCALE_POINTER:
      return set_attribute(description->a_scales.values, value, size);
    case CUBLASLT_MATMUL_DESC_B_SCALE_POINTER:
      return set_attribute(description->b_scales.values, value, size);
    case CUBLASLT_MATMUL_DESC_A_SCALE_MODE:
      return set_attribute(description->a_scales.mode, value, size);
    case CUBLASLT_MATMUL_DESC_B_SCALE_MODE:
      return set_attribute(description->b_scales.mode, value, size);
    default:
      return set_attribute(description->a_operation, value, size);
  }
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType_t type,
                                          std::uint64_t rows, std::uint64_t columns,
                                          std::int64_t stride) {
  using troupe::DType;
  const MatrixLayout made{std::array{DType::f32, DType::f16, DType::bf16, DType::fp8}.at(type),
                          static_cast<std::int64_t>(rows), static_cast<std::int64_t>(columns),
                          stride};
  if (made.rows > 0 && made.columns > 0 && stride >= made.rows) return create(layout, made);
  const Call call;
  return refuse_blas("a matrix is empty, or its leading dimension is less than its rows");
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy(layout);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(preference, {});
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, std::size_t size) {
  return attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES
             ? set_attribute(preference->max_workspace_bytes, value, size)
             : set_attribute(preference->reduction_schemes, value, size);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t handle, cublasLtMatmulDesc_t description, cublasLtMatrixLayout_t a_layout,
    cublasLtMatrixLayout_t b_layout, cublasLtMatrixLayout_t c_layout,
    cublasLtMatrixLayout_t d_layout, cublasLtMatmulPreference_t preference, int wanted,
    cublasLtMatmulHeuristicResult_t* results, int* found) {
  const Call call;
  if (handle->gpu != host_thread().gpu) return refuse_blas("the handle is not of the current GPU");
  if (wanted < 1) return refuse_blas("no algorithm is asked for");
  const Problem problem{description->a_operation == CUBLAS_OP_T,
                        description->a_scales,
                        description->b_scales,
                        *a_layout,
                        *b_layout,
                        *c_layout,
                        *d_layout};
  if (const char* rule = problem.broken_rule()) return refuse_blas(rule);
  const bool is_hopper = state().spec.major == 9 && state().spec.minor == 0;
  if (problem.is_fp8() && (!is_hopper || has_fault("fp8_missing")))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  const std::uint64_t bytes = std::min(wanted_workspace_bytes, preference->max_workspace_bytes);
  results[0] = {{problem.digest(), bytes}, bytes, CUBLAS_STATUS_SUCCESS};
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algo,
                              void* workspace, std::size_t workspace_bytes, cudaStream_t stream) {
  const Call call;
  if (call.stream_status(stream) != cudaSuccess) return CUBLAS_STATUS_EXECUTION_FAILED;
  const int gpu = stream->gpu;
  if (handle->gpu != gpu) return refuse_blas("the handle is not of the current GPU");
  const Problem problem{description->a_operation == CUBLAS_OP_T,
                        description->a_scales,
                        description->b_scales,
                        *a_layout,
                        *b_layout,
                        *c_layout,
                        *d_layout};
  if (const char* rule = problem.broken_rule()) return refuse_blas(rule);
  if (*static_cast<const float*>(beta) != 0 || c != d)
    return refuse_blas("only D = AB is emulated");
  if (algo == nullptr || algo->shim_problem != problem.digest()) {
    return refuse_blas("the algorithm was not chosen for this product");
  }
  if (!usable(gpu, a, problem.a.bytes()) || !usable(gpu, b, problem.b.bytes()) ||
      !usable(gpu, d, problem.d.bytes())) {
    return refuse_blas("a matrix is misaligned or outside the GPU's allocations");
  }
  if (overlap(d, problem.d.bytes(), a, problem.a.bytes()) ||
      overlap(d, problem.d.bytes(), b, problem.b.bytes())) {
    return refuse_blas("a product overwrites one of its factors");
  }
  const std::size_t scratch = algo->shim_workspace_bytes;
  if (scratch > workspace_bytes || (scratch > 0 && !usable(gpu, workspace, workspace_bytes))) {
    return refuse_blas("the workspace is too small, misaligned or outside the GPU's allocations");
  }
  if (problem.is_fp8()) ++state().fp8_products;
  enqueue_task(*stream, [=, scale = *static_cast<const float*>(alpha)] {
    std::fill_n(static_cast<unsigned char*>(workspace), scratch, poison);
    multiply(problem, scale, a, b, d);
  });
  return CUBLAS_STATUS_SUCCESS;
}
