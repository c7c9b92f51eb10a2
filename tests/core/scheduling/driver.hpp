// A scheduler with no actors, and a worker that draws the same token every time.
#pragma once

#include <algorithm>
#include <memory>
#include <numeric>
#include <vector>

#include "core/scheduling/scheduler.hpp"
#include "core/support/check.hpp"

namespace troupe::test {

inline SchedulerConfig small_config() {
  return {.num_blocks = 256, .block_size = 4, .max_num_seqs = 8, .max_num_batched_tokens = 64};
}

/// `size` tokens that count up from `first`. Its choices run to `max_tokens`.
inline AcceptedPrompt counting_prompt(int size, int max_tokens, TokenId first = 0) {
  auto tokens = std::make_shared<std::vector<TokenId>>(size);
  std::iota(tokens->begin(), tokens->end(), first);
  return {std::move(tokens), std::make_shared<const SamplingRules>(), max_tokens};
}

class Driver {
 public:
  explicit Driver(const SchedulerConfig& config) : scheduler(config) {}

  RequestId add(AcceptedRequest request) {
    request.id = RequestId{++num_requests_};
    scheduler.add(request, {});
    return request.id;
  }

  /// False if there was nothing to do.
  bool step() {
    const std::optional<StepPlan> planned = scheduler.plan({});
    if (planned) {
      plan = *planned;
      scheduler.apply(result_of(plan), {step_time + row_time * std::ssize(plan.tokens)});
    }
    for (const KvEvent& event : scheduler.take_kv_events()) kv_events.push_back(event);
    report = scheduler.take_report();
    events.insert(events.end(), report.events.begin(), report.events.end());
    return planned.has_value();
  }

  void steps(int count) {
    for (int i = 0; i < count; ++i) TROUPE_CHECK(step());
  }

  /// Returns each step's rows.
  std::vector<int> run() {
    std::vector<int> sizes;
    while (step()) sizes.push_back(static_cast<int>(plan.tokens.size()));
    return sizes;
  }

  template <class Event>
  std::vector<Event> events_of(RequestId request) const {
    std::vector<Event> found;
    for (const ChoiceEvent& event : events) {
      const auto* what = std::get_if<Event>(&event.what);
      if (what != nullptr && event.choice.request == request) found.push_back(*what);
    }
    return found;
  }

  template <class Event>
  int count(RequestId request) const {
    return static_cast<int>(events_of<Event>(request).size());
  }

  Scheduler scheduler;
  Duration step_time = std::chrono::milliseconds(10);
  Duration row_time = std::chrono::milliseconds(1);
  std::vector<float> chances;  ///< Proposed after every draw.
  int max_accepted = 1000;     ///< Of a draw's drafts.
  bool pools_finite = true;    ///< A pooled vector has the first token that it read out.

  StepPlan plan;      ///< The last.
  StepReport report;  ///< The last.
  std::vector<ChoiceEvent> events;
  std::vector<KvEvent> kv_events;

 private:
  StepResult result_of(const StepPlan& step) const {
    StepResult result{.scored = std::vector<Logprobs>(step.scores.size())};
    for (const Draw& draw : step.draws) {
      result.run_lengths.push_back(1 + std::min(draw.num_drafts, max_accepted));
      result.drawn.insert(result.drawn.end(), result.run_lengths.back(), DrawnToken{999});
      if (!chances.empty()) result.proposals.push_back({draw.slot, chances});
    }
    for (const ReadOut& read_out : step.read_outs) {
      const Pooled pooled{1, {static_cast<float>(step.tokens[read_out.first_row])}};
      result.pooled.push_back(pools_finite ? std::make_shared<const Pooled>(pooled) : nullptr);
    }
    return result;
  }

  std::uint64_t num_requests_ = 0;
};

}  // namespace troupe::test
