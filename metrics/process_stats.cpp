#include "metrics/process_stats.hpp"

#include <array>
#include <chrono>
#include <filesystem>
#include <iterator>
#include <mutex>
#include <optional>
#include <sstream>

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/time.hpp"

namespace troupe {
namespace {

const auto process_start = std::chrono::system_clock::now();

double seconds_of(const timeval& time) {
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
}

/// Never closed. Negative while it cannot be opened.
int memory_file() {
  static std::mutex mutex;
  static int number = -1;
  const std::lock_guard lock(mutex);
  if (number < 0) number = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  return number;
}

std::string read_memory_file() {
  std::array<char, 256> text{};  // Seven numbers.
  const ssize_t size = pread(memory_file(), text.data(), text.size(), 0);
  return size > 0 ? std::string(text.data(), size) : "";
}

std::optional<double> count_open_descriptors(rlim_t limit) {
  // Since Linux 6.2 the folder's size is the count, which spares a walk over every connection.
  struct stat folder{};
  if (stat("/proc/self/fd", &folder) == 0 && folder.st_size > 0)
    return static_cast<double>(folder.st_size);
  std::error_code error;
  const std::filesystem::directory_iterator entries("/proc/self/fd", error);
  if (error == std::errc::too_many_files_open) return static_cast<double>(limit);
  if (error) return std::nullopt;
  return static_cast<double>(std::distance(entries, {}));
}

}  // namespace

void hold_process_files() {
  memory_file();
}

void set_process_metrics(Registry::Writer registry) {
  registry.set(Metric::process_start_time, to_seconds(process_start.time_since_epoch()));
  if (rusage usage{}; getrusage(RUSAGE_SELF, &usage) == 0) {
    registry.set(Metric::process_cpu, seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime));
  }
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    registry.set(Metric::process_max_fds, static_cast<double>(limit.rlim_cur));
    if (const auto count = count_open_descriptors(limit.rlim_cur))
      registry.set(Metric::process_open_fds, *count);
  }
  double virtual_pages = 0;
  double resident_pages = 0;
  if (std::istringstream(read_memory_file()) >> virtual_pages >> resident_pages) {
    const auto page_bytes = static_cast<double>(sysconf(_SC_PAGESIZE));
    registry.set(Metric::process_virtual_memory, virtual_pages * page_bytes);
    registry.set(Metric::process_resident_memory, resident_pages * page_bytes);
  }
}

}  // namespace troupe
