#include "core/support/working_memory.hpp"

#include <exception>
#include <utility>

#include <malloc.h>

#include "core/support/check.hpp"
#include "core/support/memory_reserve.hpp"

namespace troupe {

WorkingMemory::WorkingMemory(std::int64_t limit_bytes)
    : limit_bytes_(std::min(limit_bytes, no_limit)) {
  TROUPE_CHECK(of_this_thread == nullptr);
  memory_reserve::is_short();  // The reserve comes before this work.
  of_this_thread = this;
}

WorkingMemory::~WorkingMemory() {
  of_this_thread = nullptr;
#ifdef __GLIBC__
  // glibc would keep what was freed resident, where work on another thread may not find it.
  constexpr std::int64_t worth_returning_bytes = 16 << 20;
  if (peak_bytes_ - held_bytes_ > worth_returning_bytes) malloc_trim(0);
#endif
}

void WorkingMemory::require_room(std::size_t num_bytes) const {
  if (std::cmp_less_equal(num_bytes, limit_bytes_ - held_bytes_)) return;
  // A destructor that threw during unwinding would end the process.
  if (std::uncaught_exceptions() == 0) throw WorkingMemoryExceeded(limit_bytes_);
}

}  // namespace troupe
