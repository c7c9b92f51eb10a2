// Busy tenants share the device by weight.
#include <numeric>

#include "tests/actors/traffic.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

/// Clients of one tenant, each of which sends its next request when its last has ended.
class Crowd {
 public:
  Crowd(const Habit& habit, int size) : customer_(habit, size), clients_(size) {}

  void tend(Rig& rig, bool is_counted) {
    for (const Client*& client : clients_) {
      if (client != nullptr && !client->is_answered()) continue;
      if (client != nullptr && is_counted) seconds_ += to_seconds(client->record->bill.device_time);
      client = &rig.submit(customer_.request());
    }
  }
  /// Of the requests that ended while they were counted.
  double device_seconds() const { return seconds_; }

 private:
  Customer customer_;
  std::vector<const Client*> clients_;
  double seconds_ = 0;
};

void run_crowds(Rig& rig, const std::vector<Crowd*>& crowds, Duration warm_up, Duration time) {
  for (const TimePoint start = rig.now(); rig.now() < start + warm_up + time; rig.steps(1)) {
    for (Crowd* crowd : crowds) crowd->tend(rig, rig.now() >= start + warm_up);
  }
}

struct Rivalry {
  const char* name;
  Habit first;
  Habit second;
  int num_slots = 16;
  int num_clients = 24;  ///< Of each.
  int num_blocks = 20'000;
};

TEST_CASE("two busy tenants get device time within 10% of their weights") {
  const Habit chat{.sigma = 0.5};
  const Habit reader{.prompt_tokens = 300, .mean_output = 2};
  const Habit sampler{.mean_output = 15, .sigma = 0.5, .n = 12};
  Rivalry rivalry = GENERATE_COPY(values<Rivalry>({
      {"alike", chat, chat},
      {"prompts against outputs", reader, chat},
      {"outputs against prompts", chat, reader},
      {"a large n against n = 1", sampler, chat},
      {"short of KV", chat, reader, 64, 24, 48},
      {"short of KV, with unlike prompts", {.prompt_tokens = 100, .sigma = 0.5}, chat, 64, 24, 64},
      {"with slots for all", chat, chat, 256, 64},
  }));
  const double weight = GENERATE(1, 3);
  CAPTURE(rivalry.name, weight);
  rivalry.first.tenant = "first";
  rivalry.first.weight = weight;
  rivalry.second.tenant = "second";
  RigOptions options = cpu_like(rivalry.num_slots);
  options.num_blocks = rivalry.num_blocks;
  options.steps_in_flight = weight == 1 ? 2 : 1;
  Rig rig(options);
  Crowd first(rivalry.first, rivalry.num_clients);
  Crowd second(rivalry.second, rivalry.num_clients + 1);
  run_crowds(rig, {&first, &second}, 10s, 60s);
  CHECK(first.device_seconds() / second.device_seconds() == Approx(weight).epsilon(0.1));
  rig.run();
  rig.check_identities();
}

TEST_CASE("a tenant that was idle has no credit for that, and one that was alone no debt") {
  Rig rig(cpu_like(16));
  Crowd early({.tenant = "early", .sigma = 0.5}, 24);
  Crowd late({.tenant = "late", .sigma = 0.5}, 25);
  run_crowds(rig, {&early}, 30s, 0s);
  run_crowds(rig, {&early, &late}, 2s, 20s);
  CHECK(early.device_seconds() / late.device_seconds() == Approx(1).epsilon(0.1));
}

TEST_CASE("what a light tenant leaves goes to the busy one, and its steps stay full") {
  Rig rig(cpu_like(256));
  Crowd busy({.tenant = "busy", .sigma = 0.5}, 300);
  Crowd light({.tenant = "light", .weight = 10, .sigma = 0.5}, 2);
  run_crowds(rig, {&busy, &light}, 30s, 0s);
  const auto first = std::ssize(rig.step_sizes());
  run_crowds(rig, {&busy, &light}, 0s, 20s);
  const std::vector<int>& sizes = rig.step_sizes();
  const double rows = std::accumulate(sizes.begin() + first, sizes.end(), 0);
  CHECK(rows * 1.5e-3 >= 0.89 * 20);  // The fixed cost takes about a tenth of the time.
  CHECK(rows / static_cast<double>(std::ssize(sizes) - first) < 80);  // So the light one is quick.
}

TEST_CASE("a lone tenant's requests for one choice run step for step as under fcfs") {
  const int num_blocks = GENERATE(20'000, 30);
  const auto steps_under = [&](SchedulingPolicy policy) {
    RigOptions options = cpu_like(16);
    options.num_blocks = num_blocks;
    options.policy = policy;
    Rig rig(options);
    Crowd crowd({.prompt_tokens = 40, .sigma = 1, .max_tokens = 200}, 24);
    run_crowds(rig, {&crowd}, 0s, 15s);
    return rig.step_sizes();
  };
  CHECK(steps_under(SchedulingPolicy::fair) == steps_under(SchedulingPolicy::fcfs));
}

}  // namespace
}  // namespace troupe::test
