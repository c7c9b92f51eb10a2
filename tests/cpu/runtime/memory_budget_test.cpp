#include "cpu/runtime/memory_budget.hpp"

#include <filesystem>
#include <sstream>

#include <spdlog/sinks/ostream_sink.h>
#include <spdlog/spdlog.h>

#include "core/error.hpp"
#include "cpu/cpu_device.hpp"
#include "cpu/runtime/host_limits.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/files.hpp"

namespace troupe::test {
namespace {

constexpr std::int64_t mib = 1 << 20;

void set_available(const ScratchFolder& root, std::int64_t bytes) {
  std::filesystem::create_directories(root.path() / "proc");
  write_file(root.path() / "proc/meminfo", "MemAvailable: " + std::to_string(bytes >> 10) + " kB");
}

TEST_CASE("weights are refused at the first matrix that would leave under 1/32 of them free") {
  const ScratchFolder root;
  cpu::MemoryBudget budget(root.path());
  // After 96 matrices, 40 MiB are left for the 10 of the next and 30 to spare.
  for (int matrix = 0; matrix <= 96; ++matrix) {
    set_available(root, (1000 - 10 * matrix) * mib);
    budget.claim_weights(10 * mib);
  }
  set_available(root, 30 * mib);
  CHECK_THROWS_AS(budget.claim_weights(10 * mib), SetupError);
  CHECK_THROWS_WITH(budget.claim_weights(10 * mib),
                    contains("after 970 MiB of them, 30 MiB are left") &&
                        contains("needs 41 MiB") && contains("--quantization int8"));
}

TEST_CASE("where the memory is unknown, no weights are refused") {
  const ScratchFolder empty;
  CHECK_NOTHROW(cpu::MemoryBudget(empty.path()).claim_weights(mib * mib));
}

TEST_CASE("a warning says when the KV caches of all devices could outgrow the memory") {
  const auto log_of = [](std::int64_t bytes_each) {
    const auto ranks = make_cpu_ranks({.threads = 1, .num_groups = 32}, 2);
    const CacheShape shape = uniform_cache({1, 1, 256}, 64, 16, DType::f16);
    const auto blocks = static_cast<int>(bytes_each / shape.block_bytes) + 1;
    std::ostringstream log;
    auto& sinks = spdlog::default_logger()->sinks();
    sinks.push_back(std::make_shared<spdlog::sinks::ostream_sink_st>(log));
    CHECK_NOTHROW(ranks[0]->reserve(shape, {blocks, 1, 1, 16}));
    sinks.pop_back();
    return log.str();
  };
  const std::int64_t available = cpu::available_memory_bytes().value();
  CHECK(log_of(available / 64 / 4).empty());
  CHECK_THAT(log_of(available / 64 * 4), contains("--kv-cache-memory-bytes"));
}

}  // namespace
}  // namespace troupe::test
