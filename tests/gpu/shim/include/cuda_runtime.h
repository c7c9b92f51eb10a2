// The calls of the CUDA runtime that the back end makes, for emulated GPUs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "device_language.h"

namespace troupe::shim {
struct Stream;
struct Event;
struct Graph;
struct GraphExec;
}  // namespace troupe::shim

using cudaStream_t = troupe::shim::Stream*;
using cudaEvent_t = troupe::shim::Event*;
using cudaGraph_t = troupe::shim::Graph*;
using cudaGraphExec_t = troupe::shim::GraphExec*;

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorMemoryAllocation,
  cudaErrorNoDevice,
  cudaErrorInvalidDevice,
  cudaErrorNoKernelImageForDevice,
  cudaErrorNotReady,
  cudaErrorLaunchFailure,
  cudaErrorStreamCaptureInvalidated,
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
enum cudaStreamCaptureMode { cudaStreamCaptureModeThreadLocal };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
inline constexpr unsigned cudaStreamNonBlocking = 1;
inline constexpr unsigned cudaEventDisableTiming = 2;

struct cudaDeviceProp {
  char name[256];
  int major;
  int minor;
  int multiProcessorCount;
};

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  std::size_t dynamicSmemBytes;
  cudaStream_t stream;
  void* attrs;
  unsigned numAttrs;
};

const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetLastError();
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaSetDevice(int gpu);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int gpu);

cudaError_t cudaMemGetInfo(std::size_t* free_bytes, std::size_t* total_bytes);
cudaError_t cudaMalloc(void** memory, std::size_t size);
cudaError_t cudaFree(void* memory);
cudaError_t cudaMallocHost(void** memory, std::size_t size);
cudaError_t cudaFreeHost(void* memory);
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream);
cudaError_t cudaMemsetAsync(void* to, int byte, std::size_t size, cudaStream_t stream);

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamQuery(cudaStream_t stream);

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventQuery(cudaEvent_t event);
cudaError_t cudaEventSynchronize(cudaEvent_t event);

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph);
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* exec, cudaGraph_t graph,
                                          unsigned long long flags);
cudaError_t cudaGraphLaunch(cudaGraphExec_t exec, cudaStream_t stream);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t exec);

namespace troupe::shim {

struct KernelArguments {
  std::vector<const void*> pointers;
  std::vector<const void*> struct_words;  ///< Some are pointers, and there is no telling which.

  template <class T>
  void add(T argument) {
    static_assert(std::is_trivially_copyable_v<T>);
    if constexpr (std::is_pointer_v<T>) {
      pointers.push_back(argument);
    } else if constexpr (std::is_class_v<T> && alignof(T) >= alignof(void*)) {
#if __has_builtin(__builtin_clear_padding)
      // What an earlier pointer left in the padding could make an int look like an address.
      __builtin_clear_padding(&argument);
#endif
      const std::size_t first = struct_words.size();
      struct_words.resize(first + sizeof(T) / sizeof(void*));
      std::memcpy(static_cast<void*>(&struct_words[first]), &argument, sizeof(T));
    }
  }
};

cudaError_t launch(Grid grid, const KernelArguments& arguments, cudaStream_t stream);
cudaError_t allow_dynamic_shared(const void* kernel, int bytes);

}  // namespace troupe::shim

template <class... Parameters>
cudaError_t cudaFuncSetAttribute(void (*kernel)(Parameters...), cudaFuncAttribute /*attribute*/,
                                 int bytes) {
  return troupe::shim::allow_dynamic_shared(reinterpret_cast<const void*>(kernel), bytes);
}

/// Every kernel gets the same answer.
template <class... Parameters>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks,
                                                          void (* /*kernel*/)(Parameters...),
                                                          int /*threads*/, std::size_t /*bytes*/) {
  *blocks = 2;
  return cudaSuccess;
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments&&... arguments) {
  const std::tuple<Parameters...> frozen(std::forward<Arguments>(arguments)...);
  troupe::shim::KernelArguments seen;
  std::apply([&](const auto&... each) { (seen.add(each), ...); }, frozen);
  return troupe::shim::launch(
      {reinterpret_cast<const void*>(kernel), config->gridDim, config->blockDim,
       config->dynamicSmemBytes, [kernel, frozen] { std::apply(kernel, frozen); }},
      seen, config->stream);
}
