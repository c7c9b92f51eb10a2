// cuBLASLt's products of column-major matrices, without epilogues, summed in float32.
#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include <cublasLt.h>

#include "model/device/convert.hpp"
#include "tests/gpu/shim/state.hpp"

namespace troupe::shim {

struct BlasHandle {
  int gpu = 0;
};

struct MatmulDescription {
  std::int32_t a_operation = CUBLAS_OP_N;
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

struct Problem {
  bool transpose_a = false;
  MatrixLayout a;
  MatrixLayout b;
  MatrixLayout c;
  MatrixLayout d;

  const char* broken_rule() const {
    if (a.dtype != b.dtype || (d.dtype != a.dtype && d.dtype != DType::f32)) {
      return "cuBLASLt has no product of these types";
    }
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

std::vector<float> widen_matrix(const void* data, const MatrixLayout& layout) {
  std::vector<float> values(layout.rows * layout.columns);
  for (std::int64_t column = 0; column < layout.columns; ++column) {
    widen(static_cast<const std::byte*>(data) + layout.column_offset(column), layout.dtype,
          std::span(values).subspan(column * layout.rows, layout.rows));
  }
  return values;
}

void multiply(const Problem& problem, float alpha, const void* a, const void* b, void* d) {
  const std::vector<float> left = widen_matrix(a, problem.a);
  const std::vector<float> right = widen_matrix(b, problem.b);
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
  std::memcpy(&attribute, value, size);
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace
}  // namespace troupe::shim

using namespace troupe::shim;

const char* cublasLtGetStatusString(cublasStatus_t status) {
  const Call call;
  return explain(std::array{"success", "bad argument", "GPU fault"}.at(status));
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
                                              cublasLtMatmulDescAttributes_t /*attribute*/,
                                              const void* value, std::size_t size) {
  return set_attribute(description->a_operation, value, size);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType_t type,
                                          std::uint64_t rows, std::uint64_t columns,
                                          std::int64_t stride) {
  using troupe::DType;
  const MatrixLayout made{std::array{DType::f32, DType::f16, DType::bf16}.at(type),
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
  const Problem problem{description->a_operation == CUBLAS_OP_T, *a_layout, *b_layout, *c_layout,
                        *d_layout};
  if (const char* rule = problem.broken_rule()) return refuse_blas(rule);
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
  const Problem problem{description->a_operation == CUBLAS_OP_T, *a_layout, *b_layout, *c_layout,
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
  enqueue_task(*stream, [=, scale = *static_cast<const float*>(alpha)] {
    std::fill_n(static_cast<unsigned char*>(workspace), scratch, poison);
    multiply(problem, scale, a, b, d);
  });
  return CUBLAS_STATUS_SUCCESS;
}
