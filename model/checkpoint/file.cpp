#include "model/checkpoint/file.hpp"

#include <cerrno>
#include <system_error>
#include <tuple>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/error.hpp"
#include "model/checkpoint/mapping_guard.hpp"

namespace troupe {
namespace {

int open_flags(File::Mode mode) {
  return O_CLOEXEC | (mode == File::Mode::read ? O_RDONLY : O_RDWR | O_CREAT | O_APPEND);
}

/// "No such file" would puzzle someone who sees the name in the folder, as after `cp -r` of a
/// snapshot in the hub cache.
void refuse_dangling_link(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::path target = std::filesystem::read_symlink(path, error);
  if (error) return;
  throw SetupError(fmt::format(
      "{} is a symbolic link to {}, which does not exist; `cp -rL` copies a folder without links",
      path.string(), target.string()));
}

auto version_of(const struct stat& status) {
  return std::tuple(status.st_ino, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

}  // namespace

File::File(std::filesystem::path path, Mode mode)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), open_flags(mode), 0666)) {
  if (descriptor_ >= 0 && ::fstat(descriptor_, &when_opened_) == 0) return;
  const int reason = errno;
  if (descriptor_ >= 0) ::close(descriptor_);
  if (reason == ENOENT) refuse_dangling_link(path_);
  errno = reason;
  fail("open");
}

File::~File() {
  ::close(descriptor_);
}

std::int64_t File::size() const {
  return examine().st_size;
}

bool File::is_deleted() const {
  return examine().st_nlink == 0;
}

std::string_view File::read(std::span<char> buffer) {
  const ssize_t count = TEMP_FAILURE_RETRY(::read(descriptor_, buffer.data(), buffer.size()));
  if (count < 0) fail("read");
  return {buffer.data(), static_cast<std::size_t>(count)};
}

void File::read_at(std::int64_t offset, std::span<std::byte> to) const {
  while (!to.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::pread(descriptor_, to.data(), to.size(), offset));
    if (count < 0) fail("read");
    if (count == 0) break;
    offset += count;
    to = to.subspan(count);
  }
  if (!to.empty() || was_written()) fail_as_changed();
}

std::shared_ptr<const std::byte> File::map(std::int64_t offset, std::int64_t bytes) const {
  if (was_written()) fail_as_changed();
  const std::int64_t lead = offset % ::sysconf(_SC_PAGESIZE);
  const std::size_t length = lead + bytes;
  void* start = ::mmap(nullptr, length, PROT_READ, MAP_PRIVATE, descriptor_, offset - lead);
  if (start == MAP_FAILED) fail("map");
  // Packing may walk a matrix by columns, which the kernel's own read-ahead would not follow.
  ::madvise(start, length, MADV_WILLNEED);
  const std::shared_ptr<const std::byte> pages = guard_mapping(start, length);
  return {pages, pages.get() + lead};
}

void File::require_unchanged() const {
  struct stat now{};
  if (::stat(path_.c_str(), &now) != 0 || version_of(now) != version_of(when_opened_))
    fail_as_changed();
}

void File::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(descriptor_, bytes.data(), bytes.size()));
    if (count < 0) fail("write");
    bytes.remove_prefix(count);
  }
}

void File::clear() {
  if (::ftruncate(descriptor_, 0) != 0) fail("empty");
}

void File::sync() {
  if (::fsync(descriptor_) != 0) fail("write");
}

bool File::try_lock() {
  if (::flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return true;
  if (errno != EWOULDBLOCK) fail("lock");
  return false;
}

void File::lock() {
  if (TEMP_FAILURE_RETRY(::flock(descriptor_, LOCK_EX)) != 0) fail("lock");
}

struct stat File::examine() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) fail("examine");
  return status;
}

bool File::was_written() const {
  return version_of(examine()) != version_of(when_opened_);
}

void File::fail_as_changed() const {
  throw SetupError(fmt::format("{} changed while it was read; try again once it is fully written",
                               path_.string()));
}

void File::fail(std::string_view action) const {
  const std::string reason = std::generic_category().message(errno);
  throw SetupError(fmt::format("cannot {} {}: {}", action, path_.string(), reason));
}

}  // namespace troupe
