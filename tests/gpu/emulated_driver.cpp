// Stands in for libcuda.so.1, so that a whole program runs on the shim's GPUs. EMULATED_GPUS,
// EMULATED_GPU_MIB, EMULATED_GPU_NAME and EMULATED_CAPABILITY, such as 90, describe them.
// EMULATED_INIT_ERROR makes the driver fail to start, and EMULATED_FAULT is the machine's `fault`.
// At exit the server reports how the GPUs were used.
#include <cstdlib>
#include <cstring>
#include <string>

#include <fmt/core.h>
#include <unistd.h>

#include "tests/gpu/shim/machine.hpp"

namespace troupe::shim {
namespace {

constexpr int success = 0;
constexpr int out_of_memory = 2;
constexpr int no_device = 100;

int setting(const char* name, int fallback) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoi(text) : fallback;
}

const char* text_setting(const char* name, const char* fallback) {
  const char* text = std::getenv(name);
  return text != nullptr ? text : fallback;
}

std::size_t memory_bytes() {
  return std::size_t(setting("EMULATED_GPU_MIB", 2048)) << 20;
}

int num_gpus() {
  static const int count = [] {
    const int capability = setting("EMULATED_CAPABILITY", 86);
    const MachineSpec spec{.num_gpus = setting("EMULATED_GPUS", 2),
                           .major = capability / 10,
                           .minor = capability % 10,
                           .memory_bytes = memory_bytes(),
                           .fault = text_setting("EMULATED_FAULT", "")};
    install(spec);
    return spec.num_gpus;
  }();
  return count;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are the driver's.
extern "C" {

int cuInit(unsigned /*flags*/) {
  return setting("EMULATED_INIT_ERROR", num_gpus() > 0 ? success : no_device);
}

int cuDeviceGetCount(int* count) {
  *count = num_gpus();
  return success;
}

int cuGetErrorString(int result, const char** text) {
  *text = result == no_device ? "no GPU is emulated" : "an emulated failure";
  return success;
}

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return success;
}

int cuDeviceGetName(char* name, int size, int /*device*/) {
  std::strncpy(name, text_setting("EMULATED_GPU_NAME", "Emulated GPU"), size);
  return success;
}

int cuDeviceTotalMem_v2(std::size_t* bytes, int /*device*/) {
  *bytes = memory_bytes();
  return success;
}

// The rest is what the benchmark measures bandwidth with.

int cuDevicePrimaryCtxRetain(void** context, int /*device*/) {
  *context = nullptr;
  return success;
}

int cuCtxSetCurrent(void* /*context*/) {
  return success;
}

int cuCtxSynchronize() {
  return success;
}

int cuMemAlloc_v2(void** memory, std::size_t bytes) {
  *memory = std::calloc(bytes, 1);
  return *memory != nullptr ? success : out_of_memory;
}

int cuMemFree_v2(void* memory) {
  std::free(memory);
  return success;
}

int cuMemcpyDtoD_v2(void* to, const void* from, std::size_t bytes) {
  std::memcpy(to, from, bytes);
  return success;
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace troupe::shim

/// The server ends with this call, so no destructor could make the report.
void _Exit(int status) noexcept {  // NOLINT(bugprone-reserved-identifier)
  fmt::print(stderr, "emulated GPUs: {} graph launches, {} rules broken\n",
             troupe::shim::graph_launches(), troupe::shim::violations().size());
  _exit(status);
}
