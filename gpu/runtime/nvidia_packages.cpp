#include "gpu/runtime/nvidia_packages.hpp"

#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <sstream>
#include <system_error>

#include <dlfcn.h>

namespace troupe::cuda {
namespace {

/// The module search path of the `python3` on PATH, a folder a line. Empty if there is no Python.
std::string python_search_path() {
  // It imports nothing that a file in the working folder could stand in for.
  const char* command = "python3 -c 'import sys; print(*sys.path, sep=chr(10))' <&- 2>/dev/null";
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> output(popen(command, "re"), pclose);
  std::string text;
  for (int byte = 0; output && (byte = std::fgetc(output.get())) != EOF;)
    text += static_cast<char>(byte);
  return text;
}

/// Such as `site-packages/nvidia/cu13/lib/libcublasLt.so.13`, given the file's name.
std::optional<std::filesystem::path> find_in_nvidia_packages(const std::string& name) {
  namespace fs = std::filesystem;
  std::istringstream lines(python_search_path());
  for (std::string line; std::getline(lines, line);) {
    if (!fs::path(line).is_absolute()) continue;
    std::error_code error;
    for (const auto& package : fs::directory_iterator(fs::path(line) / "nvidia", error)) {
      if (fs::path file = package.path() / "lib" / name; fs::exists(file, error)) return file;
    }
  }
  return std::nullopt;
}

}  // namespace

void supply_from_nvidia_packages(const std::string& library) {
  if (dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL) != nullptr) return;
  const std::string error = dlerror();  // It opens with the name that was sought, and a colon.
  const std::string missing = error.substr(0, error.find(':'));
  if (missing.find('/') != std::string::npos) return;
  if (const auto file = find_in_nvidia_packages(missing))
    dlopen(file->c_str(), RTLD_NOW | RTLD_LOCAL);
}

}  // namespace troupe::cuda
