// Runs a range of the simulator's seeds, or traces one.
#include <array>
#include <csignal>
#include <cstdlib>
#include <string>
#include <string_view>

#include <fmt/core.h>
#include <unistd.h>

#include "tests/actors/simulator/simulator.hpp"

namespace troupe::test {
namespace {

std::array<char, 64> last_words{};  ///< Made beforehand, since a signal handler may not format.
std::size_t last_words_size = 0;

void name_seed_and_crash(int number) {
  [[maybe_unused]] const auto size = write(STDERR_FILENO, last_words.data(), last_words_size);
  std::signal(number, SIG_DFL);
  std::raise(number);
}

bool is_number(std::string_view text) {
  return !text.empty() && text.size() < 19 && text.find_first_not_of("0123456789") == text.npos;
}

int trace(std::uint64_t seed) {
  const SeedResult result = run_seed(seed, Tracing::on);
  fmt::print("{}{}\n", result.trace, result.failure.empty() ? "passed" : result.failure);
  return result.failure.empty() ? EXIT_SUCCESS : EXIT_FAILURE;
}

int run_range(std::uint64_t first, std::uint64_t count) {
  for (const int number : {SIGSEGV, SIGABRT}) std::signal(number, name_seed_and_crash);
  HazardCounts total;
  std::uint64_t num_failed = 0;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    last_words_size =
        fmt::format_to(last_words.data(), "seed {} crashed\n", seed) - last_words.data();
    const SeedResult result = run_seed(seed);
    total += result.hazards;
    if (result.failure.empty()) continue;
    fmt::print(stderr, "seed {}: {}\n", seed, result.failure);
    ++num_failed;
  }
  for (std::size_t hazard = 0; hazard < hazard_names.size(); ++hazard)
    fmt::print("{:9} {}\n", total.counts[hazard], hazard_names[hazard]);
  fmt::print("{} of {} seeds failed\n", num_failed, count);
  return num_failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace
}  // namespace troupe::test

int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape)
  using namespace troupe::test;
  if (count == 3 && is_number(arguments[2])) {
    const std::uint64_t number = std::stoull(arguments[2]);
    if (arguments[1] == std::string_view("--trace")) return trace(number);
    if (is_number(arguments[1])) return run_range(std::stoull(arguments[1]), number);
  }
  fmt::print(stderr, "Usage: simulate FIRST_SEED COUNT\n       simulate --trace SEED\n");
  return 2;
}
