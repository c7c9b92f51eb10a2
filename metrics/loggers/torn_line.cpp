#include "metrics/loggers/torn_line.hpp"

#include <algorithm>
#include <chrono>
#include <fstream>
#include <string>
#include <thread>

#include <boost/json/value.hpp>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "core/support/json.hpp"

namespace troupe {
namespace {

/// Far more than the record of the largest request.
constexpr off_t max_line_bytes = 64 << 20;

/// What follows the last line break, or the file's last `max_line_bytes` if that is less.
std::string unfinished_line(const std::filesystem::path& path, off_t size) {
  std::ifstream file(path, std::ios::binary);
  for (off_t length = 4096;; length *= 4) {
    std::string tail(std::min(length, size), '\0');
    if (!file.seekg(size - std::ssize(tail)).read(tail.data(), std::ssize(tail))) return "";
    const std::size_t line_break = tail.rfind('\n');
    if (line_break != std::string::npos) return tail.substr(line_break + 1);
    if (length >= std::min(size, max_line_bytes)) return tail;
  }
}

bool is_torn_record(const std::string& line) {
  // After a loss of power, blocks that never reached the disk read as zeros.
  const bool starts_as_one = line.starts_with('{') || line.starts_with('\0');
  if (!starts_as_one || std::ssize(line) >= max_line_bytes) return false;
  try {
    parse_json(line);
    return false;
  } catch (const JsonError&) {
    return true;
  }
}

/// Another server may be cutting the file now. The wait is bounded, since any program can lock it.
void wait_for_shared_lock(const Descriptor& file) {
  for (int tries = 0; tries < 100 && flock(file.number(), LOCK_SH | LOCK_NB) != 0; ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

}  // namespace

bool remove_torn_line(const std::filesystem::path& path, const Descriptor& file) {
  // Each writer keeps a shared lock, since what looks torn may be a line that it is writing now.
  const bool is_alone = flock(file.number(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
  if (!is_alone) wait_for_shared_lock(file);
  struct stat status{};
  const bool is_regular = fstat(file.number(), &status) == 0 && S_ISREG(status.st_mode);
  const std::string line = is_regular ? unfinished_line(path, status.st_size) : "";
  const bool is_removed = is_alone && is_torn_record(line) &&
                          ftruncate(file.number(), status.st_size - std::ssize(line)) == 0;
  flock(file.number(), (is_regular ? LOCK_SH : LOCK_UN) | LOCK_NB);
  if (is_removed) {
    spdlog::warn("removed an unfinished last line of {} bytes from {}", line.size(),
                 quote(path.string()));
  }
  return !line.empty() && !is_removed;
}

}  // namespace troupe
