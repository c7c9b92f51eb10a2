#include <csignal>

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "model/checks/self_check.hpp"
#include "tests/gpu/bench.hpp"
#include "tests/gpu/emulation.hpp"
#include "tests/model/tiny_model.hpp"

namespace troupe::test {
namespace {

void check_kernels() {
  ModelConfig config = TinyModel("gpt2").config;
  config.hidden_size = 512;
  config.ropes = {{{1, 0.5F}}};
  const LatentAttentionSpec latent{
      .num_heads = 1, .latent_rank = 12, .rope_size = 4, .value_size = 8};
  const RoutingRule grouped{8, 3, RoutingRule::Score::sigmoid, 2, 1};
  config.sublayers.push_back({.spec = latent});
  config.sublayers.push_back({.spec = ExpertsSpec{{.rule = grouped}}});
  check_device(*make_gpu(DType::f16), *exact_cpu(), config, DType::f16);
}

/// In a process of its own, since a kernel that races may follow a wild index or never end.
bool kernels_pass(const shim::MachineSpec& spec) {
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    for (const int crash : {SIGSEGV, SIGILL, SIGFPE, SIGABRT})
      std::signal(crash, [](int) { _exit(1); });
    const rlimit cpu_seconds{30, 30};
    setrlimit(RLIMIT_CPU, &cpu_seconds);
    try {
      shim::install(spec);
      check_kernels();
    } catch (const std::exception&) {
      _exit(1);
    }
    _exit(0);
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  return status == 0;
}

TEST_CASE("the kernels pass in any order of threads") {
  CHECK(kernels_pass({.seed = GENERATE(1U, 2U, 3U)}));
}

TEST_CASE("removing any one barrier from the kernels makes their check fail") {
  const Emulation emulation;
  check_kernels();
  const std::set<shim::BarrierSite> barriers = shim::barriers_reached();
  REQUIRE_FALSE(barriers.empty());
  for (const shim::BarrierSite& barrier : barriers) {
    CAPTURE(barrier.file, barrier.line);
    const auto passes = [&](unsigned seed) {
      return kernels_pass({.seed = seed, .skipped_barrier = barrier});
    };
    // A race between two lanes shows in about half of the orders. This stops at the first that
    // does.
    CHECK_FALSE(std::ranges::all_of(std::array{1U, 2U, 3U, 4U, 5U, 6U, 7U, 8U}, passes));
  }
}

}  // namespace
}  // namespace troupe::test
