#include "core/support/memory_reserve.hpp"

#include <atomic>
#include <mutex>

#include <sys/mman.h>

namespace troupe::memory_reserve {
namespace {

constexpr std::size_t reserve_bytes = 32 << 20;

std::mutex reserve_mutex;
void* reserve_pages = nullptr;
std::atomic<bool> is_spent = false;

}  // namespace

void create() {
  const std::scoped_lock lock(reserve_mutex);
  if (reserve_pages != nullptr) return;
  void* pages = mmap(nullptr, reserve_bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  is_spent = pages == MAP_FAILED;
  if (!is_spent) reserve_pages = pages;
}

bool spend(std::size_t num_bytes) {
  if (num_bytes > reserve_bytes / 4) return false;
  const std::scoped_lock lock(reserve_mutex);
  if (reserve_pages != nullptr) {
    munmap(reserve_pages, reserve_bytes);
    reserve_pages = nullptr;
    is_spent = true;
  }
  return is_spent;  // Another thread may have spent it a moment ago.
}

bool is_short() {
  if (is_spent) create();
  return is_spent;
}

}  // namespace troupe::memory_reserve
