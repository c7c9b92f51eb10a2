#include "model/checkpoint/mapping_guard.hpp"

#include <csignal>
#include <map>
#include <mutex>

#include <sys/mman.h>
#include <unistd.h>

#include "core/support/arithmetic.hpp"

namespace troupe {
namespace {

/// The handler may take the lock, since no thread reads a mapping while it holds it.
struct GuardedMappings {
  std::mutex mutex;
  std::map<std::byte*, std::byte*> starts_by_end;
  std::int64_t num_faults = 0;
  std::int64_t page_bytes = ::sysconf(_SC_PAGESIZE);
  struct sigaction earlier{};
};

/// Never destroyed, since a thread may still be loading as the process exits.
GuardedMappings& guarded_mappings() {
  static auto* const all = new GuardedMappings;
  return *all;
}

bool fill_with_zeros(std::byte* address) {
  GuardedMappings& all = guarded_mappings();
  const std::scoped_lock lock(all.mutex);
  const auto found = all.starts_by_end.upper_bound(address);
  if (found == all.starts_by_end.end() || address < found->second) return false;
  ++all.num_faults;
  std::byte* page = address - (address - found->second) % all.page_bytes;
  return ::mmap(page, found->first - page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                0) != MAP_FAILED;
}

void handle_bus_error(int signal, siginfo_t* info, void* context) {
  if (info->si_code == BUS_ADRERR && fill_with_zeros(static_cast<std::byte*>(info->si_addr)))
    return;
  const struct sigaction& earlier = guarded_mappings().earlier;
  if ((earlier.sa_flags & SA_SIGINFO) != 0) return earlier.sa_sigaction(signal, info, context);
  if (earlier.sa_handler != SIG_DFL && earlier.sa_handler != SIG_IGN)
    return earlier.sa_handler(signal);
  // One that was sent can be ignored, but a fault cannot.
  if (earlier.sa_handler == SIG_IGN && info->si_code <= 0) return;
  ::signal(signal, SIG_DFL);
  ::raise(signal);
}

void catch_bus_errors() {
  struct sigaction action{};
  action.sa_sigaction = handle_bus_error;
  action.sa_flags = SA_SIGINFO;
  ::sigaction(SIGBUS, &action, &guarded_mappings().earlier);
}

}  // namespace

std::shared_ptr<const std::byte> guard_mapping(void* start, std::size_t bytes) {
  GuardedMappings& all = guarded_mappings();
  auto* const first = static_cast<std::byte*>(start);
  bytes = round_up<std::size_t>(bytes, all.page_bytes);
  std::shared_ptr<const std::byte> owner(first, [&all, bytes](std::byte* pages) {
    std::unique_lock lock(all.mutex);
    all.starts_by_end.erase(pages + bytes);
    lock.unlock();
    ::munmap(pages, bytes);
  });
  static std::once_flag once;
  std::call_once(once, catch_bus_errors);
  const std::scoped_lock lock(all.mutex);
  all.starts_by_end.emplace(first + bytes, first);
  return owner;
}

std::int64_t num_mapping_faults() {
  GuardedMappings& all = guarded_mappings();
  const std::scoped_lock lock(all.mutex);
  return all.num_faults;
}

}  // namespace troupe
