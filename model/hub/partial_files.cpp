#include "model/hub/partial_files.hpp"

#include <algorithm>
#include <chrono>
#include <random>
#include <string>
#include <system_error>
#include <thread>

#include <fmt/core.h>

namespace troupe {
namespace {

namespace fs = std::filesystem;

fs::path handed_on_path(const fs::path& blob) {
  return blob.string() + ".incomplete";
}

/// Of two that try, only one succeeds.
bool try_rename(const fs::path& from, const fs::path& to) {
  std::error_code error;
  fs::rename(from, to, error);
  return !error;
}

bool has_stopped_growing(const fs::path& path) {
  constexpr fs::file_time_type::duration quiet_time = std::chrono::seconds(3);
  std::error_code error;
  const auto size = fs::file_size(path, error);
  const auto written = fs::last_write_time(path, error);
  if (error) return false;
  std::this_thread::sleep_for(
      std::min(written - fs::file_time_type::clock::now() + quiet_time, quiet_time));
  return fs::file_size(path, error) == size;
}

}  // namespace

fs::path own_partial_path(const fs::path& blob) {
  return fmt::format("{}.troupe-{:08x}.incomplete", blob.string(), std::random_device()());
}

void adopt_partial(const fs::path& blob, const fs::path& own) {
  if (try_rename(handed_on_path(blob), own)) return;
  // Other programs' files are left alone, since they need not be filled from the start.
  const std::string prefix = blob.filename().string() + ".troupe-";
  for (const fs::path& path : fs::directory_iterator(blob.parent_path())) {
    if (path.filename().string().starts_with(prefix) && has_stopped_growing(path) &&
        try_rename(path, own)) {
      return;
    }
  }
}

void hand_on_partial(const fs::path& blob, const fs::path& own) {
  try_rename(own, handed_on_path(blob));
}

}  // namespace troupe
