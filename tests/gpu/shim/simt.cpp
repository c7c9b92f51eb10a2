#include "tests/gpu/shim/simt.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <numeric>
#include <span>
#include <string_view>
#include <vector>

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>

#include "tests/gpu/shim/fiber.hpp"
#include "tests/gpu/shim/poisoned_memory.hpp"

namespace troupe::shim {

Coordinates coordinates;

namespace {

enum class Stop : std::uint8_t { warp_meeting, block_meeting, end };

struct Thread {
  Fiber fiber;
  Extent index;
  int lane = 0;
  Stop stop = Stop::end;
  std::source_location site;
  std::uint64_t uniform_digest = 0;
};

std::string describe(std::source_location site) {
  return fmt::format("{}:{}", site.file_name(), site.line());
}

/// Without its folders: objects from a compiler's cache may each spell those differently.
std::string_view file_of(std::source_location site) {
  const std::string_view path = site.file_name();
  return path.substr(path.rfind('/') + 1);
}

bool stopped_alike(const Thread& a, const Thread& b) {
  return a.stop == b.stop && a.site.line() == b.site.line() &&
         a.site.file_name() == b.site.file_name();
}

/// `__shared__` variables are the only thread-local ones of the library that holds the kernel.
std::span<unsigned char> static_shared_memory(const void* kernel) {
  struct Search {
    Dl_info library{};
    std::span<unsigned char> found;
  } search;
  dladdr(kernel, &search.library);
  dl_iterate_phdr(
      [](dl_phdr_info* module, std::size_t, void* data) {
        auto& [library, found] = *static_cast<Search*>(data);
        if (std::strcmp(module->dlpi_name, library.dli_fname) != 0) return 0;
        for (const auto& header : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
          if (header.p_type != PT_TLS || module->dlpi_tls_data == nullptr) continue;
          found = {static_cast<unsigned char*>(module->dlpi_tls_data), header.p_memsz};
        }
        return 1;
      },
      &search);
  return search.found;
}

class GridRun;
GridRun* running = nullptr;

class GridRun {
 public:
  GridRun(const Grid& launched, Schedule& order)
      : grid(launched),
        schedule(order),
        dynamic_shared(grid.dynamic_shared_bytes),
        static_shared_(static_shared_memory(grid.kernel)) {
    static std::deque<Thread> pool;
    const Extent size = grid.block_size;
    for (unsigned i = 0; i < size.x * size.y * size.z; ++i) {
      Thread& thread = i < pool.size() ? pool[i] : pool.emplace_back();
      thread.index = {i % size.x, i / size.x % size.y, i / size.x / size.y};
      thread.lane = static_cast<int>(i % warp_size);
      threads_.push_back(&thread);
    }
    warp_order_.resize((threads_.size() + warp_size - 1) / warp_size);
    std::iota(warp_order_.begin(), warp_order_.end(), 0);
    running = this;
  }
  GridRun(const GridRun&) = delete;
  GridRun& operator=(const GridRun&) = delete;
  ~GridRun() { running = nullptr; }

  void run() {
    const Extent size = grid.size;
    std::vector<unsigned> blocks(std::size_t{size.x} * size.y * size.z);
    std::iota(blocks.begin(), blocks.end(), 0);
    shuffle(blocks);
    for (const unsigned i : blocks) {
      coordinates.block = {i % size.x, i / size.x % size.y, i / size.x / size.y};
      run_block();
      if (broken_rule) return;
    }
    if (!dynamic_shared.margins_intact()) broken_rule = "a write outside dynamic shared memory";
  }

  void stop_thread(Stop stop, std::source_location site) {
    current->stop = stop;
    current->site = site;
    current->fiber.suspend();
  }

  const Grid& grid;
  Schedule& schedule;
  PoisonedMemory dynamic_shared;
  Thread* current = nullptr;
  /// Two, since the first lane may fill the next before the last has read this one.
  std::array<Exchange, 2> exchanges{};
  unsigned meetings = 0;
  std::optional<std::string> broken_rule;

 private:
  static void thread_main() {
    running->grid.thread_body();
    running->stop_thread(Stop::end, {});
  }

  void run_block() {
    std::ranges::fill(static_shared_, poison);
    std::memset(dynamic_shared.data(), poison, dynamic_shared.size());
    for (Thread* thread : threads_) {
      thread->fiber.restart(thread_main);
      thread->uniform_digest = 0;
    }
    while (true) {
      shuffle(warp_order_);
      for (const unsigned warp : warp_order_) {
        const auto rest = std::span(threads_).subspan(warp * warp_size);
        run_warp(rest.first(std::min<std::size_t>(warp_size, rest.size())));
        if (broken_rule) return;
      }
      const Thread& first = *threads_.front();
      if (!together(threads_) || first.stop == Stop::end) return;
      schedule.reached.insert({std::string(file_of(first.site)), first.site.line()});
    }
  }

  /// Until every lane has ended or waits for the block.
  void run_warp(std::span<Thread* const> lanes) {
    do {
      // An odd stride visits every lane once.
      const unsigned start = random();
      const unsigned stride = random() | 1;
      for (unsigned i = 0; i < warp_size && !broken_rule; ++i) {
        const unsigned lane = (start + i * stride) % warp_size;
        if (lane >= lanes.size()) continue;
        current = lanes[lane];
        coordinates.thread = current->index;
        current->fiber.resume();
      }
      ++meetings;
    } while (!broken_rule && together(lanes) && uniform(lanes) &&
             lanes.front()->stop == Stop::warp_meeting);
  }

  bool together(std::span<Thread* const> threads) {
    const Thread& first = *threads.front();
    for (const Thread* thread : threads) {
      if (stopped_alike(*thread, first)) continue;
      const Thread& waiting = first.stop == Stop::end ? *thread : first;
      broken_rule = "not all threads reach the barrier at " + describe(waiting.site);
      return false;
    }
    return true;
  }

  bool uniform(std::span<Thread* const> lanes) {
    for (const Thread* thread : lanes) {
      if (thread->uniform_digest == lanes.front()->uniform_digest) continue;
      broken_rule = "lanes disagree on a wmma call before " + describe(thread->site);
      return false;
    }
    return true;
  }

  unsigned random() {
    schedule.random_state = schedule.random_state * 6364136223846793005U + 1442695040888963407U;
    return schedule.random_state >> 33;
  }

  void shuffle(std::vector<unsigned>& items) {
    for (std::size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[random() % i]);
  }

  std::span<unsigned char> static_shared_;
  std::vector<Thread*> threads_;
  std::vector<unsigned> warp_order_;
};

}  // namespace

std::optional<std::string> run_grid(const Grid& grid, Schedule& schedule) {
  GridRun run(grid, schedule);
  run.run();
  return run.broken_rule;
}

int lane() {
  return running->current->lane;
}

Exchange& next_exchange() {
  return running->exchanges[running->meetings % 2];
}

void meet_warp(std::source_location site) {
  running->stop_thread(Stop::warp_meeting, site);
}

void meet_block(std::source_location site) {
  const std::optional<BarrierSite>& skipped = running->schedule.skipped;
  if (skipped && skipped->line == site.line() && skipped->file == file_of(site)) return;
  running->stop_thread(Stop::block_meeting, site);
}

void expect_uniform(std::uint64_t value) {
  std::uint64_t& digest = running->current->uniform_digest;
  digest = digest * 1000003 + value;
}

unsigned char* dynamic_shared_memory() {
  return running->dynamic_shared.data();
}

void fault(const char* rule, std::source_location site) {
  running->broken_rule = fmt::format("{} at {}", rule, describe(site));
  running->stop_thread(Stop::end, site);
  std::abort();
}

}  // namespace troupe::shim
