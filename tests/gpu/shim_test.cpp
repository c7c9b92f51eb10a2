// The shim is the only judge of the back end, so each of its rules is shown to bite.
#include <array>
#include <bit>

#include <cublasLt.h>
#include <mma.h>
#include <nccl.h>

#include "tests/gpu/emulation.hpp"
#include "tests/gpu/peek_kernel.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

namespace wmma = nvcuda::wmma;

__global__ void reverse(int* out) {
  __shared__ std::array<int, 64> staged;
  staged[threadIdx.x] = out[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = staged[63 - threadIdx.x];
}

__global__ void sum_lanes(int* out) {
  int sum = static_cast<int>(threadIdx.x);
  for (int bit = 1; bit < 32; bit *= 2) sum += __shfl_xor_sync(~0U, sum, bit);
  out[threadIdx.x] = sum;
}

__global__ void leave_early(int* /*out*/) {
  if (threadIdx.x < 32) __syncthreads();
}

__global__ void load_tile(int* out, int offset, int offset_by_lane, int stride) {
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> tile;
  const float* start = reinterpret_cast<float*>(out) + offset + offset_by_lane * threadIdx.x % 16;
  wmma::load_matrix_sync(tile, start, stride, wmma::mem_row_major);
}

/// A stream, and 512 ints both on its GPU and pinned.
struct Rig {
  explicit Rig(const shim::MachineSpec& spec = {}) : emulation(spec) {
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaMalloc(reinterpret_cast<void**>(&on_gpu), bytes);
    cudaMallocHost(reinterpret_cast<void**>(&pinned), bytes);
  }

  template <class... Parameters, class... Arguments>
  cudaError_t launch(void (*kernel)(Parameters...), Arguments... arguments) {
    const cudaLaunchConfig_t config{1, threads, shared_bytes, stream};
    return cudaLaunchKernelEx(&config, kernel, arguments...);
  }

  cudaError_t upload() const {
    return cudaMemcpyAsync(on_gpu, pinned, bytes, cudaMemcpyHostToDevice, stream);
  }

  int read(int index) const {
    int value = 0;
    cudaMemcpyAsync(&value, on_gpu + index, sizeof value, cudaMemcpyDeviceToHost, stream);
    return value;
  }

  static constexpr std::size_t bytes = 512 * sizeof(int);
  Emulation emulation;
  cudaStream_t stream = nullptr;
  int* on_gpu = nullptr;
  int* pinned = nullptr;
  unsigned threads = 64;
  std::size_t shared_bytes = 0;
};

TEST_CASE("emulated threads share values through barriers and shuffles") {
  Rig rig({.seed = GENERATE(1U, 2U)});
  rig.launch(sum_lanes, rig.on_gpu);
  rig.launch(reverse, rig.on_gpu);
  CHECK(rig.read(63) == 31 * 32 / 2);
  CHECK(rig.read(0) == 95 * 32 / 2);
}

TEST_CASE("emulated memory starts poisoned, and pinned memory is read as late as it may be") {
  const Rig rig;
  CHECK(rig.read(0) == -1);
  rig.pinned[0] = 1;
  rig.upload();
  rig.pinned[0] = 2;
  CHECK(cudaStreamQuery(rig.stream) == cudaErrorNotReady);
  CHECK(rig.read(0) == 2);
}

TEST_CASE("every emulated block finds its shared memory poisoned") {
  const Rig rig;
  const cudaLaunchConfig_t config{2, 1, sizeof(int), rig.stream};
  cudaLaunchKernelEx(&config, peek_shared, rig.on_gpu);
  CHECK(rig.read(1) == -1);
  CHECK(rig.read(3) == -1);
#ifndef __SANITIZE_ADDRESS__
  CHECK(rig.read(0) == -1);
  CHECK(rig.read(2) == -1);
#endif
}

TEST_CASE("an emulated capture runs nothing until its graph is launched") {
  Rig rig;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t exec = nullptr;
  cudaStreamBeginCapture(rig.stream, cudaStreamCaptureModeThreadLocal);
  rig.launch(sum_lanes, rig.on_gpu);
  REQUIRE(cudaStreamEndCapture(rig.stream, &graph) == cudaSuccess);
  REQUIRE(cudaGraphInstantiateWithFlags(&exec, graph, 0) == cudaSuccess);
  CHECK(rig.read(0) == -1);
  cudaGraphLaunch(exec, rig.stream);
  CHECK(rig.read(0) == 31 * 32 / 2);
}

#if __has_builtin(__builtin_clear_padding)
TEST_CASE("the padding of a kernel's argument is not taken for half of an address") {
  struct Padded {
    int size;
    void* data;
  };
  shim::KernelArguments seen;
  seen.add(std::bit_cast<Padded>(std::array<std::uintptr_t, 2>{0x5555'0000'0040, 0}));
  CHECK(std::bit_cast<std::uintptr_t>(seen.struct_words.at(0)) == 0x40);
}
#endif

TEST_CASE("the shim names the rule that a program breaks") {
  using Mistake = std::function<void(Rig&)>;
  const std::vector<std::pair<std::string, Mistake>> mistakes{
      {"not all threads reach", [](Rig& rig) { rig.launch(leave_early, rig.on_gpu); }},
      {"not aligned to 32", [](Rig& rig) { rig.launch(load_tile, rig.on_gpu, 4, 0, 16); }},
      {"multiple of 16 bytes", [](Rig& rig) { rig.launch(load_tile, rig.on_gpu, 0, 0, 18); }},
      {"lanes disagree", [](Rig& rig) { rig.launch(load_tile, rig.on_gpu, 0, 8, 16); }},
      {"not on the GPU", [](Rig& rig) { rig.launch(reverse, rig.pinned); }},
      {"a block is empty or too large",
       [](Rig& rig) {
         rig.threads = 1025;
         rig.launch(reverse, rig.on_gpu);
       }},
      {"opted in",
       [](Rig& rig) {
         rig.shared_bytes = 49 << 10;
         rig.launch(reverse, rig.on_gpu);
       }},
      {"not on the current GPU",
       [](Rig& rig) {
         cudaSetDevice(1);
         rig.upload();
       }},
      {"a copy reaches outside", [](Rig& rig) { rig.read(512); }},
      {"during a capture", [](Rig& rig) {
         cudaStreamBeginCapture(rig.stream, cudaStreamCaptureModeThreadLocal);
         cudaFree(rig.on_gpu);
       }}};
  for (const auto& [rule, make_mistake] : mistakes) {
    Rig rig;
    make_mistake(rig);
    cudaStreamSynchronize(rig.stream);
    CHECK_THAT(shim::violations().at(0), contains(rule));
  }
}

/// Squares a 2 by 2 matrix of float32, whose columns are 3 apart, at the start of the rig's memory.
cublasStatus_t square(const Rig& rig, cudaDataType_t out_type, int out_offset) {
  cublasLtHandle_t handle = nullptr;
  cublasLtMatmulDesc_t product = nullptr;
  cublasLtMatmulPreference_t preference = nullptr;
  cublasLtMatrixLayout_t in = nullptr;
  cublasLtMatrixLayout_t out = nullptr;
  cublasLtCreate(&handle);
  cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  cublasLtMatmulPreferenceCreate(&preference);
  cublasLtMatrixLayoutCreate(&in, CUDA_R_32F, 2, 2, 3);
  cublasLtMatrixLayoutCreate(&out, out_type, 2, 2, 2);
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  cublasLtMatmulAlgoGetHeuristic(handle, product, in, in, out, out, preference, 1, &best, &found);
  const float one = 1;
  const float zero = 0;
  int* to = rig.on_gpu + out_offset;
  const cublasStatus_t status =
      cublasLtMatmul(handle, product, &one, rig.on_gpu, in, rig.on_gpu, in, &zero, to, out, to, out,
                     &best.algo, nullptr, 0, rig.stream);
  cublasLtMatrixLayoutDestroy(out);
  cublasLtMatrixLayoutDestroy(in);
  cublasLtMatmulPreferenceDestroy(preference);
  cublasLtMatmulDescDestroy(product);
  cublasLtDestroy(handle);
  return status;
}

TEST_CASE("the emulated cuBLASLt is column-major, and refuses bad types and addresses") {
  const Rig rig;
  const std::array<float, 5> columns{1, 3, NAN, 2, 4};
  std::memcpy(rig.pinned, columns.data(), sizeof columns);
  rig.upload();
  REQUIRE(square(rig, CUDA_R_32F, 64) == CUBLAS_STATUS_SUCCESS);
  CHECK(std::bit_cast<float>(rig.read(65)) == 3 * 1 + 4 * 3);
  CHECK(std::bit_cast<float>(rig.read(66)) == 1 * 2 + 2 * 4);
  CHECK_THAT(cublasLtGetStatusString(square(rig, CUDA_R_16F, 64)), contains("types"));
  CHECK_THAT(cublasLtGetStatusString(square(rig, CUDA_R_32F, 66)), contains("misaligned"));
  CHECK_THAT(cublasLtGetStatusString(square(rig, CUDA_R_32F, 0)), contains("overwrites"));
}

TEST_CASE("an emulated communicator refuses what would hang, start threads or follow an abort") {
  const Rig rig;
  ncclUniqueId id{};
  ncclGetUniqueId(&id);
  ncclComm_t communicator = nullptr;
  const auto init = [&](int rank, int blocking) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = blocking;
    return ncclGetErrorString(ncclCommInitRankConfig(&communicator, 2, id, rank, &config));
  };
  const auto sum = [&] {
    return ncclGetErrorString(
        ncclAllReduce(rig.on_gpu, rig.on_gpu, 1, ncclFloat32, ncclSum, communicator, rig.stream));
  };
  CHECK_THAT(init(0, 1), contains("outside a group"));
  ncclGroupStart();
  CHECK_THAT(init(0, 0), contains("starts a thread"));
  CHECK_THAT(init(0, 1), contains("success"));
  CHECK_THAT(init(1, 1), contains("share a GPU"));
  ncclGroupEnd();
  unsetenv("NCCL_RUNTIME_CONNECT");
  CHECK_THAT(sum(), contains("to link the ranks"));
  ncclCommAbort(communicator);
  CHECK_THAT(sum(), contains("no such communicator"));
}

}  // namespace
}  // namespace troupe::test
