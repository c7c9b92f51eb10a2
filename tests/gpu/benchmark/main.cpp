// Usage: gpu_benchmark probe
//        gpu_benchmark steps real|tiny FIGURES_FILE CONFIG_JSON
//        gpu_benchmark ops real|tiny FIGURES_FILE
//        gpu_benchmark list real|tiny
// `probe` names cuBLASLt's file and the GPU, or says what is missing. Each measurement that the
// next two print is a line of JSON in FIGURES_FILE too, and they fail if a fast path did. `list`
// describes the ops, for baselines.py.
#include <cstdio>
#include <filesystem>

#include <link.h>

#include "model/checkpoint/model_folder.hpp"
#include "tests/gpu/benchmark/ops.hpp"
#include "tests/gpu/benchmark/steps.hpp"

namespace troupe::test {
namespace {

int print_if_cublas(dl_phdr_info* library, std::size_t /*size*/, void* /*context*/) {
  if (std::filesystem::path(library->dlpi_name).filename().string().starts_with("libcublasLt."))
    fmt::print("cuBLASLt: {}\n", library->dlpi_name);
  return 0;
}

void probe() {
  load_cuda_back_end();
  dl_iterate_phdr(print_if_cublas, nullptr);
  fmt::print("GPU: {}\n", make_cuda_ranks({}).front()->description());
}

ModelConfig read_shape(const std::string& path) {
  const std::filesystem::path file = std::filesystem::absolute(path);
  return parse_model_config(ModelFolder(file.parent_path()).read(file.filename().string()));
}

void run_benchmark(const std::vector<std::string>& arguments) {
  const auto is = [&](const char* command, std::size_t count) {
    return arguments.size() == count && arguments[0] == command;
  };
  if (is("probe", 1)) return probe();
  const bool has_size = arguments.size() > 1 && (arguments[1] == "real" || arguments[1] == "tiny");
  if (!has_size || !(is("list", 2) || is("ops", 3) || is("steps", 4))) {
    throw SetupError(
        "give probe, steps real|tiny FIGURES CONFIG, ops real|tiny FIGURES, or list real|tiny");
  }
  const bool is_tiny = arguments[1] == "tiny";
  if (is("list", 2)) return print_ops(is_tiny);
  Report report(arguments[2]);
  if (is("ops", 3)) {
    time_ops(is_tiny, report);
  } else {
    time_steps(read_shape(arguments[3]), is_tiny, report);
  }
  if (report.has_failure()) throw SetupError("a fast path failed its check");
}

}  // namespace
}  // namespace troupe::test

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // A run that is cut short keeps its figures.
  try {
    troupe::test::run_benchmark({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gpu_benchmark: %s\n", error.what());
    return 1;
  }
}
