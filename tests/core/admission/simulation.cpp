#include "tests/core/admission/simulation.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>
#include <utility>

#include "core/scheduling/scheduler.hpp"

namespace troupe::test {
namespace {

constexpr TokenId end_token = 0;
constexpr int context_tokens = 2048;

class Simulation {
 public:
  Simulation(const Scenario& scenario, const SchedulerConfig& config)
      : scenario_(scenario), scheduler_(config), tokens_left_(config.max_num_seqs) {}

  Outcome run() {
    while (sent_.size() < scenario_.requests.size() || num_open_ > 0) {
      send_what_is_due();
      if (const std::optional<StepPlan> plan = scheduler_.plan(now_)) {
        run_step(*plan);
        for (const ChoiceEvent& event : scheduler_.take_report().events) note(event);
      } else {
        now_ = TimePoint(scenario_.requests.at(sent_.size()).not_before);
      }
    }
    outcome_.time = now_.time_since_epoch();
    std::ranges::sort(outcome_.times_to_first_token);
    return outcome_;
  }

 private:
  struct Sent {
    TimePoint time;
    std::vector<std::optional<TimePoint>> last_token;  ///< Of each choice.
    int num_open = 0;
  };

  void send_what_is_due() {
    const bool has_clients = scenario_.max_in_flight > 0;
    while (sent_.size() < scenario_.requests.size() &&
           (!has_clients || num_open_ < scenario_.max_in_flight)) {
      const SimulatedRequest& request = scenario_.requests[sent_.size()];
      if (TimePoint(request.not_before) > now_) return;
      const int n = static_cast<int>(request.lengths.size());
      // No two prompts share a prefix, and a choice's seed is its place in `lengths_`.
      const AcceptedPrompt prompt{
          std::make_shared<const std::vector<TokenId>>(request.prompt_tokens,
                                                       static_cast<TokenId>(sent_.size())),
          std::make_shared<const SamplingRules>(SamplingRules{.end_tokens = {end_token}}),
          request.max_tokens};
      scheduler_.add(
          {.id = RequestId{sent_.size()}, .prompts = {prompt}, .n = n, .seed = lengths_.size()},
          now_);
      lengths_.insert(lengths_.end(), request.lengths.begin(), request.lengths.end());
      sent_.push_back({has_clients ? now_ : TimePoint(request.not_before),
                       std::vector<std::optional<TimePoint>>(n), n});
      ++num_open_;
    }
  }

  void run_step(const StepPlan& plan) {
    for (const SlotStart& start : plan.starts) {
      tokens_left_[static_cast<int>(start.slot)] =
          lengths_[start.seed] - static_cast<int>(start.output.size());
    }
    StepResult result;
    for (const Draw& draw : plan.draws) {
      // Siblings differ, or they would find each other's output in the cache.
      const bool ends = --tokens_left_[static_cast<int>(draw.slot)] == 0;
      result.drawn.push_back({ends ? end_token : 1 + static_cast<TokenId>(draw.slot)});
    }
    const Duration time = scenario_.cost.fixed + scenario_.cost.per_token * std::ssize(plan.tokens);
    now_ += time;
    scheduler_.apply(result, {time});
  }

  void note(const ChoiceEvent& event) {
    if (const auto* work = std::get_if<event::Recomputed>(&event.what))
      outcome_.recomputed_tokens += work->num_tokens;
    const auto* sampled = std::get_if<event::Sampled>(&event.what);
    if (sampled == nullptr) return;
    ++outcome_.output_tokens;
    Sent& request = sent_[static_cast<std::size_t>(event.choice.request)];
    if (const auto last = std::exchange(request.last_token[event.choice.index], now_)) {
      outcome_.longest_gap = std::max(outcome_.longest_gap, now_ - *last);
    } else {
      outcome_.times_to_first_token.push_back(now_ - request.time);
    }
    if (sampled->finish_reason && --request.num_open == 0) --num_open_;
  }

  const Scenario& scenario_;
  Scheduler scheduler_;
  TimePoint now_;
  std::vector<Sent> sent_;
  int num_open_ = 0;
  std::vector<int> lengths_;
  std::vector<int> tokens_left_;  ///< For each slot.
  Outcome outcome_;
};

/// The standard's distributions differ from one library to the next; its engines do not.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  double uniform() { return (static_cast<double>(engine_() >> 11) + 0.5) * 0x1p-53; }
  double exponential() { return -std::log(uniform()); }
  double with_mean_one(Tail tail) {
    if (tail == Tail::none) return 0.8 + 0.4 * uniform();
    if (tail == Tail::pareto) return std::pow(uniform(), -1 / 1.5) / 3;
    const double radius = std::sqrt(2 * exponential());
    return std::exp(radius * std::cos(2 * std::numbers::pi * uniform()) - 0.5);
  }

 private:
  std::mt19937_64 engine_;
};

/// The CPU's defaults.
SchedulerConfig config_for(int kv_tokens) {
  return {.num_blocks = kv_tokens / 16,
          .max_num_seqs = 256,
          .max_num_batched_tokens = 512,
          .pacing = Pacing{}};
}

/// A request's tokens, and its share of the steps if the cache were always full and never short.
Duration time_at_best(const SimulatedRequest& request, const ShiftingLoad& load) {
  int num_tokens = request.prompt_tokens;
  double position_steps = request.prompt_tokens * std::ranges::max(request.lengths);
  for (const int length : request.lengths) {
    num_tokens += length - 1;
    position_steps += length * (length + 16) / 2.0;
  }
  return num_tokens * load.cost.per_token +
         std::chrono::round<Duration>(load.cost.fixed * position_steps / load.kv_tokens);
}

void spread_arrivals(std::span<SimulatedRequest> requests, const ShiftingLoad& load, Random& random,
                     Duration& clock) {
  Duration total{};
  for (const SimulatedRequest& request : requests) total += time_at_best(request, load);
  for (SimulatedRequest& request : requests) {
    clock +=
        std::chrono::round<Duration>(total / std::ssize(requests) / 0.9 * random.exponential());
    request.not_before = clock;
  }
}

}  // namespace

Outcome simulate(const Scenario& scenario, AdmissionPolicy policy) {
  SchedulerConfig config = scenario.config;
  config.admission = policy;
  return Simulation(scenario, config).run();
}

Scenario thrash() {
  const SimulatedRequest request{.prompt_tokens = 8, .max_tokens = 256, .lengths = {257}};
  return {.config = config_for(4096), .requests = std::vector(64, request)};
}

Scenario shifting_lengths(const ShiftingLoad& load, std::uint64_t seed) {
  Random random(seed);
  Scenario scenario{.config = config_for(load.kv_tokens),
                    .cost = load.cost,
                    .max_in_flight = load.arrivals == Arrivals::clients ? 64 : 0};
  const int half = load.num_requests / 2;
  for (int i = 0; i < load.num_requests; ++i) {
    SimulatedRequest& request = scenario.requests.emplace_back();
    request.prompt_tokens = 8 + static_cast<int>(random.uniform() * (load.max_prompt_tokens - 7));
    request.max_tokens = context_tokens - request.prompt_tokens;
    const double mean = i < half ? load.first_mean : load.second_mean;
    for (int choice = 0; choice < load.n; ++choice) {
      const double length = std::ceil(mean * random.with_mean_one(load.tail));
      request.lengths.push_back(static_cast<int>(std::min<double>(length, request.max_tokens)));
    }
  }
  if (load.arrivals == Arrivals::poisson) {
    Duration clock{};
    spread_arrivals(std::span(scenario.requests).first(half), load, random, clock);
    spread_arrivals(std::span(scenario.requests).subspan(half), load, random, clock);
  }
  return scenario;
}

}  // namespace troupe::test
