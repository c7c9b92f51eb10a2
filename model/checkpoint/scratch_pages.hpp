// Memory for a tensor on its way to a device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include <fmt/core.h>
#include <sys/mman.h>

#include "core/error.hpp"

namespace troupe {

/// Mapped rather than allocated: malloc would keep freed tensors resident between the packed ones.
inline std::shared_ptr<std::byte> map_scratch_pages(std::int64_t bytes) {
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    throw SetupError(fmt::format("there is not enough memory for a tensor of {} bytes", bytes));
  }
  ::madvise(start, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(start), [bytes](std::byte* pages) { ::munmap(pages, bytes); }};
}

}  // namespace troupe
