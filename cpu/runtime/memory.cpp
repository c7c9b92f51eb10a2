#include "cpu/runtime/memory.hpp"

#include <algorithm>
#include <cerrno>
#include <system_error>

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/error.hpp"
#include "cpu/runtime/arithmetic.hpp"

namespace troupe::cpu {
namespace {

constexpr std::int64_t huge_page_bytes = 2 << 20;
constexpr std::int64_t min_chunk_bytes = 64 << 20;
constexpr std::int64_t max_spare_chunk_bytes = std::int64_t{4} << 30;

}  // namespace

Mapping::Mapping(std::int64_t bytes, Pages pages) : size_(bytes) {
  const std::size_t room = bytes + huge_page_bytes;
  void* start = mmap(nullptr, room, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) {
    throw SetupError(fmt::format("cannot reserve {} bytes of memory: {}", bytes,
                                 std::generic_category().message(errno)));
  }
  whole_ = {start, Unmap{room}};
  std::size_t left = room;
  data_ = std::align(huge_page_bytes, bytes, start, left);
  // Only advice: a kernel without transparent huge pages refuses it, and all still works.
  madvise(whole_.get(), room, pages == Pages::huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

void Mapping::Unmap::operator()(void* start) const {
  munmap(start, bytes);
}

void Mapping::discard(std::int64_t offset, std::int64_t bytes) const {
  const std::int64_t page = sysconf(_SC_PAGESIZE);
  const std::int64_t first = round_up(offset, page);
  const std::int64_t end = (offset + bytes) / page * page;
  if (first < end) madvise(data() + first, end - first, MADV_DONTNEED);
}

void* Arena::allocate_bytes(std::int64_t bytes) {
  bytes = round_up(bytes, cache_line_bytes);
  if (chunks_.empty() || used_in_last_ + bytes > chunks_.back().size()) {
    // A chunk wastes part of the last page that it touches, so chunks double to stay few.
    const std::int64_t usual = std::clamp(used_, min_chunk_bytes, max_spare_chunk_bytes);
    chunks_.emplace_back(std::max(bytes, usual), Pages::huge);
    used_in_last_ = 0;
  }
  void* start = chunks_.back().data() + used_in_last_;
  used_in_last_ += bytes;
  used_ += bytes;
  return start;
}

}  // namespace troupe::cpu
