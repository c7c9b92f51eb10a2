// Finds NVIDIA GPUs and makes devices of them, in a program that links no CUDA library.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/time.hpp"
#include "model/device/device.hpp"

namespace troupe {

struct CudaProbe {
  int num_gpus = 0;
  std::string why_none;
  std::string name;  ///< Of the first GPU, as is the next.
  std::int64_t memory_bytes = 0;
};

/// Asks the driver alone, so a GPU counts even if the back end cannot be loaded. Throws a
/// SetupError if the driver fails, since there may be a GPU behind it.
CudaProbe probe_cuda();

/// Loads the back end and the libraries that it links, which takes no driver. Throws a SetupError
/// that names what is missing. `make_cuda_ranks` does this by itself.
void load_cuda_back_end();

/// What became of a fast path on one GPU. One that passes is reported for each shape.
struct FastPathVerdict {
  enum class Kind : std::uint8_t { passed, failed, forbidden };

  std::string path;
  int gpu = 0;
  Kind kind = Kind::passed;
  std::string detail;  ///< The shape, and for a failure its cause.
};

struct CudaOptions {
  int first_gpu = 0;
  int num_ranks = 1;
  DType dtype = DType::bf16;  ///< Of weights, activations and KV: bf16 or f16.
  double memory_utilization = 0.9;
  bool use_graphs = true;
  Duration collective_timeout = std::chrono::minutes(5);
  bool int4 = false;            ///< Float matrices are quantized as they load.
  bool fp8_cache = false;       ///< The KV cache is in fp8, and not in `dtype`.
  bool simple_kernels = false;  ///< No fast path serves.
  /// May be empty. It is called during set-up, on the caller's thread.
  std::function<void(const FastPathVerdict&)> on_fast_path;

  /// Graphs that hold collectives can deadlock when one process launches them on several GPUs.
  bool replays_graphs() const { return use_graphs && num_ranks == 1; }
};

/// One tensor-parallel group, on consecutive GPUs. Throws a SetupError that says what to change.
std::vector<std::unique_ptr<Device>> make_cuda_ranks(const CudaOptions& options);

}  // namespace troupe
