#include "gpu/cuda_ranks.hpp"

#include <utility>

#include <cuda_runtime.h>
#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/check.hpp"
#include "gpu/cuda_device.hpp"
#include "gpu/runtime/status.hpp"

namespace troupe::cuda {
namespace {

void check_options(const CudaOptions& options) {
  TROUPE_CHECK(options.first_gpu >= 0 && options.num_ranks > 0);
  if (options.dtype == DType::f32) {
    throw SetupError("--dtype is float32, but on a GPU it must be bfloat16 or float16");
  }
  if (!(options.memory_utilization > 0 && options.memory_utilization <= 1)) {
    throw SetupError(
        fmt::format("--gpu-memory-utilization is {}, but it must be above 0 and at most 1",
                    options.memory_utilization));
  }
}

void check_gpu_count(int needed) {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    throw SetupError(
        fmt::format("CUDA can use no GPU: {}; check the NVIDIA driver, or use --device cpu",
                    cudaGetErrorString(status)));
  }
  if (count == 0) throw SetupError("there is no GPU; use --device cpu");
  if (count < needed) {
    throw SetupError(
        fmt::format("at least {} GPUs are needed, but CUDA sees {}; lower --tensor-parallel-size "
                    "or --data-parallel-size, or check CUDA_VISIBLE_DEVICES",
                    needed, count));
  }
}

Gpu usable_gpu(int index) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "asking about a GPU");
  Gpu gpu{index, properties.name, properties.multiProcessorCount,
          10 * properties.major + properties.minor};
  if (properties.major < 8) {
    throw SetupError(
        fmt::format("GPU {} ({}) has compute capability {}.{}, but 8.0 is the least; choose "
                    "another with CUDA_VISIBLE_DEVICES, or use --device cpu",
                    index, gpu.name, properties.major, properties.minor));
  }
  // This makes the context, which is where a GPU that is full or held by another process fails.
  if (const cudaError_t status = cudaSetDevice(index); status != cudaSuccess) {
    throw SetupError(
        fmt::format("GPU {} ({}) cannot be used: {}; choose another with CUDA_VISIBLE_DEVICES",
                    index, gpu.name, cudaGetErrorString(status)));
  }
  return gpu;
}

}  // namespace

std::vector<std::unique_ptr<Device>> make_ranks(const CudaOptions& options) {
  check_options(options);
  check_gpu_count(options.first_gpu + options.num_ranks);
  std::vector<Gpu> gpus(options.num_ranks);
  for (int rank = 0; rank < options.num_ranks; ++rank) {
    gpus[rank] = usable_gpu(options.first_gpu + rank);
  }
  std::vector<std::unique_ptr<Communicator>> communicators(1);
  if (options.num_ranks > 1) communicators = Communicator::connect(options);
  std::vector<std::unique_ptr<Device>> ranks(options.num_ranks);
  for (int rank = 0; rank < options.num_ranks; ++rank) {
    ranks[rank] = make_device(gpus[rank], options, std::move(communicators[rank]));
  }
  return ranks;
}

}  // namespace troupe::cuda

void troupe_make_cuda_ranks(const troupe::CudaOptions& options,
                            std::vector<std::unique_ptr<troupe::Device>>& ranks) {
  ranks = troupe::cuda::make_ranks(options);
}
