#include "gpu/cuda_backend.hpp"

#include <array>
#include <filesystem>
#include <optional>

#include <fmt/core.h>

#include "core/error.hpp"
#include "gpu/cuda_ranks.hpp"
#include "gpu/runtime/nvidia_packages.hpp"
#include "gpu/runtime/shared_library.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

constexpr const char* library_name = "libtroupe_cuda.so";

// Values of CUresult.
constexpr int success = 0;
constexpr int stub_library = 34;
constexpr int no_device = 100;

/// Leaves the probe as it is if the driver will not say, since these only choose defaults.
void describe_first_gpu(const cuda::SharedLibrary& driver, CudaProbe& probe) {
  int (*get_gpu)(int* gpu, int ordinal) = nullptr;
  int (*get_name)(char* name, int size, int gpu) = nullptr;
  int (*get_memory)(std::size_t* bytes, int gpu) = nullptr;
  driver.find("cuDeviceGet", get_gpu);
  driver.find("cuDeviceGetName", get_name);
  driver.find("cuDeviceTotalMem_v2", get_memory);

  int gpu = 0;
  std::array<char, 256> name{};
  std::size_t bytes = 0;
  if (get_gpu(&gpu, 0) != success || get_name(name.data(), name.size() - 1, gpu) != success ||
      get_memory(&bytes, gpu) != success) {
    return;
  }
  probe.name = name.data();
  probe.memory_bytes = static_cast<std::int64_t>(bytes);
}

CudaProbe ask(const cuda::SharedLibrary& driver) {
  int (*init)(unsigned flags) = nullptr;
  int (*get_count)(int* count) = nullptr;
  int (*describe)(int result, const char** text) = nullptr;
  driver.find("cuInit", init);
  driver.find("cuDeviceGetCount", get_count);
  driver.find("cuGetErrorString", describe);

  int count = 0;
  int result = init(0);
  if (result == success) result = get_count(&count);
  if (result == success) {
    if (count == 0) return {0, "the NVIDIA driver sees no GPU"};
    CudaProbe probe{count};
    describe_first_gpu(driver, probe);
    return probe;
  }
  const char* text = nullptr;
  if (describe(result, &text) != success) text = "unknown error";
  const std::string report = fmt::format("the NVIDIA driver reports: {} (error {})", text, result);
  if (result == no_device || result == stub_library) return {0, report};
  throw SetupError(report + "; repair the driver, or use --device cpu");
}

/// A bare name is left to the loader. An installed program, and one that embeds the engine, has the
/// back end's folder in its search path.
fs::path find_back_end() {
  std::error_code error;
  const fs::path folder = fs::read_symlink("/proc/self/exe", error).parent_path();
  for (const fs::path& place : {folder, folder.parent_path() / "lib"}) {
    if (place.is_absolute() && fs::exists(place / library_name, error)) return place / library_name;
  }
  return library_name;
}

cuda::SharedLibrary open_back_end() {
  const fs::path path = find_back_end();
  cuda::supply_from_nvidia_packages(path);
  return {path,
          "the CUDA back end cannot be loaded. It must be built with the CUDA Toolkit and "
          "-DTROUPE_CUDA=ON, and needs cuBLASLt, on LD_LIBRARY_PATH or among the packages of "
          "python3; or use --device cpu"};
}

}  // namespace

void load_cuda_back_end() {
  open_back_end();
}

CudaProbe probe_cuda() {
  std::optional<cuda::SharedLibrary> driver;
  try {
    driver.emplace("libcuda.so.1", "no NVIDIA driver is installed");
  } catch (const SetupError& error) {
    return {0, error.what()};
  }
  return ask(*driver);
}

std::vector<std::unique_ptr<Device>> make_cuda_ranks(const CudaOptions& options) {
  if (const CudaProbe probe = probe_cuda(); probe.num_gpus == 0) {
    throw SetupError(fmt::format("there is no GPU ({}); use --device cpu", probe.why_none));
  }
  decltype(&troupe_make_cuda_ranks) make = nullptr;
  open_back_end().find("troupe_make_cuda_ranks", make);
  std::vector<std::unique_ptr<Device>> ranks;
  make(options, ranks);
  return ranks;
}

}  // namespace troupe
