#include "tests/gpu/benchmark/copy_bandwidth.hpp"

#include <algorithm>
#include <chrono>

#include <fmt/core.h>

#include "gpu/runtime/shared_library.hpp"

namespace troupe::test {
namespace {

/// The arguments must have the types that cuda.h gives them. A device address passes as a pointer.
template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  static const cuda::SharedLibrary driver("libcuda.so.1", "install the NVIDIA driver");
  int (*function)(Arguments...) = nullptr;
  driver.find(name, function);
  if (const int result = function(arguments...); result != 0) {
    throw SetupError(fmt::format("measuring bandwidth: {} gave error {}", name, result));
  }
}

void select_first_gpu() {
  int device = 0;
  void* context = nullptr;
  call_driver("cuInit", 0U);
  call_driver("cuDeviceGet", &device, 0);
  call_driver("cuDevicePrimaryCtxRetain", &context, device);
  call_driver("cuCtxSetCurrent", context);
}

}  // namespace

double measure_copy_bandwidth(std::size_t bytes) {
  constexpr int rounds = 10;
  constexpr int copies = 10;
  select_first_gpu();
  void* from = nullptr;
  void* to = nullptr;
  call_driver("cuMemAlloc_v2", &from, bytes);
  call_driver("cuMemAlloc_v2", &to, bytes);
  double best = 0;
  for (int round = 0; round < rounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int copy = 0; copy < copies; ++copy) call_driver("cuMemcpyDtoD_v2", to, from, bytes);
    call_driver("cuCtxSynchronize");
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, 2.0 * copies * static_cast<double>(bytes) / time.count());
  }
  call_driver("cuMemFree_v2", from);
  call_driver("cuMemFree_v2", to);
  return best;
}

}  // namespace troupe::test
