#include "metrics/ledger.hpp"

#include <boost/json/value.hpp>

#include "core/support/json.hpp"
#include "metrics/record_json.hpp"
#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;

/// Plays events for one request of three choices that arrived at time 0.
class Story {
 public:
  explicit Story(int max_draft_tokens = 0)
      : ledger_(0, {.max_num_seqs = 3, .num_blocks = 8, .max_draft_tokens = max_draft_tokens}) {
    const AcceptedPrompt prompt{std::make_shared<const std::vector<TokenId>>(10),
                                std::make_shared<const SamplingRules>()};
    ledger_.open({.prompts = {prompt}, .n = 3}, {}, {});
    for (int index = 0; index < 3; ++index) at(1ms, index, event::Queued{});
  }

  template <class Event>
  void at(Duration time, int index, Event event) {
    step(time, index, {event});
  }

  /// One report with several events of a choice.
  StepStats step(Duration time, int index, const std::vector<decltype(ChoiceEvent::what)>& events) {
    StepReport report{.totals = {.time = TimePoint(time), .weights = weights}};
    for (const auto& event : events) report.events.push_back({{{}, index}, TimePoint(time), event});
    const LedgerUpdate update = ledger_.apply(report, TimePoint(time));
    if (!update.finished.empty()) metrics = metrics_object(*update.finished[0].record);
    return update.stats;
  }

  std::shared_ptr<const WeightsVersion> weights;
  boost::json::object metrics;

 private:
  Ledger ledger_;
};

const event::Sampled token;
const event::Sampled last_token{.finish_reason = FinishReason::stop};

TEST_CASE("a request's figures merge its choices', skipping what never happened") {
  Story story;
  story.at(10ms, 0, event::Scheduled{});
  story.at(20ms, 1, event::Scheduled{});
  story.at(30ms, 0, token);
  story.at(40ms, 0, token);
  story.at(40ms, 1, token);
  story.at(40ms, 0, event::Preempted{});
  story.at(50ms, 1, event::Preempted{});
  story.at(70ms, 0, event::Scheduled{});
  story.at(80ms, 0, event::Recomputed{11});
  story.at(80ms, 0, token);
  story.at(90ms, 0, last_token);
  story.at(100ms, 1, event::Scheduled{});
  story.at(140ms, 1, last_token);
  CHECK(story.metrics.empty());
  story.at(200ms, 2, event::Ended{FinishReason::abort});

  const auto& choices = story.metrics["choices"].as_array();
  CHECK(
      to_json_text(choices[2]) ==
      R"({"index":2,"finish_reason":"abort","queue_time_ms":null,"time_to_first_token_ms":null,)"
      R"("generation_time_ms":null,"mean_itl_ms":null,"tokens_per_second":null,"intake_time_ms":1.0,)"
      R"("arrival_to_first_token_ms":null,"e2e_time_ms":200.0,"max_itl_ms":null,"output_tokens":0,)"
      R"("num_preemptions":0,"recomputed_tokens":0,"preempted_time_ms":0.0,)"
      R"("breakdown_ms":{"intake":1.0,"waiting_for_slot":0.0,"waiting_for_kv":0.0,"preempted":0.0,)"
      R"("own":0.0,"others_prefill":0.0,"others_decode":0.0,"engine":199.0},"seed":2,)"
      R"("weight_versions":[],"speculative_decoding":null})");
  CHECK(choices[0].at("mean_itl_ms") == 20.0);
  CHECK(choices[1].at("mean_itl_ms") == 100.0);
  CHECK(story.metrics["mean_itl_ms"] == (60.0 + 100.0) / 4);  // Pooled: a mean of means is 60.
  CHECK(story.metrics["max_itl_ms"] == 100.0);
  CHECK(story.metrics["queue_time_ms"] == 9.0);
  CHECK(story.metrics["time_to_first_token_ms"] == 20.0);
  CHECK(story.metrics["generation_time_ms"] == 110.0);
  CHECK(story.metrics["tokens_per_second"].as_double() == Approx(6 / 0.130));
  CHECK(story.metrics["preempted_time_ms"] == 60.0);  // 40 to 70 and 50 to 100 overlap.
  CHECK(story.metrics["num_preemptions"] == 2);
  CHECK(story.metrics["recomputed_tokens"] == 11);
  CHECK(story.metrics["straggler_time_ms"] == 110.0);
  CHECK(story.metrics["e2e_time_ms"] == 200.0);
}

TEST_CASE("the tokens of one step share its wait, and each choice has its own drafts") {
  Story story(/*max_draft_tokens=*/3);
  for (int index = 0; index < 3; ++index) story.at(10ms, index, event::Scheduled{});
  for (int index = 0; index < 3; ++index) story.at(20ms, index, token);
  const StepStats stats = story.step(30ms, 0, {event::Verified{3, 2}, token, token, last_token});
  CHECK(stats.samples.itl == std::vector<Duration>{3334us, 3333us, 3333us});
  story.step(30ms, 1, {event::Verified{1, 0}, last_token});
  story.at(30ms, 2, last_token);

  CHECK(story.metrics["choices"].at(0).at("max_itl_ms") == 10.0);
  CHECK(story.metrics["choices"].at(0).at("speculative_decoding").at("mean_acceptance_length") ==
        3.0);
  CHECK(story.metrics["choices"].at(2).at("speculative_decoding").at("num_spec_steps") == 0);
  CHECK(to_json_text(story.metrics["speculative_decoding"]) ==
        R"({"mean_acceptance_length":2.0,"draft_acceptance_rate":0.5,)"
        R"("acceptance_histogram":[1,0,1,0],"num_spec_steps":2,"num_accepted_draft_tokens":2,)"
        R"("num_draft_tokens":4,"num_spec_tokens":3})");
  CHECK(story.metrics["work_tokens"].at("draft_rejected") == 2);
}

TEST_CASE("a choice's record says which weights wrote which of its tokens") {
  Story story;
  for (int index = 0; index < 3; ++index) story.at(10ms, index, event::Scheduled{});
  story.at(20ms, 0, token);
  story.at(30ms, 0, token);
  story.weights = std::make_shared<const WeightsVersion>(WeightsVersion{"next"});
  for (int index = 0; index < 3; ++index) story.at(40ms, index, last_token);

  CHECK(to_json_text(story.metrics["choices"].at(0).at("weight_versions")) ==
        R"([{"version":"default","start":0,"end":2},{"version":"next","start":2,"end":3}])");
  CHECK(to_json_text(story.metrics["choices"].at(1).at("weight_versions")) ==
        R"([{"version":"next","start":0,"end":1}])");
}

TEST_CASE("the wait for a grammar's dead end is generation time, but no gap between tokens") {
  Story story;
  for (int index = 0; index < 3; ++index) story.at(10ms, index, event::Scheduled{});
  story.at(20ms, 0, token);
  story.at(20ms, 1, token);
  story.at(30ms, 0, token);
  story.at(30ms, 1, event::Ended{FinishReason::length});
  story.at(30ms, 0, event::Preempted{});
  story.at(70ms, 0, event::Scheduled{});
  story.at(80ms, 0, event::Ended{FinishReason::stop});
  story.at(90ms, 2, event::Ended{FinishReason::length});

  const auto& choices = story.metrics["choices"].as_array();
  CHECK(choices[0].at("generation_time_ms") == 60.0);
  CHECK(choices[0].at("e2e_time_ms") == 80.0);
  CHECK(choices[0].at("max_itl_ms") == 10.0);
  CHECK(choices[1].at("generation_time_ms") == 10.0);
  CHECK(choices[1].at("mean_itl_ms").is_null());
  CHECK(choices[2].at("generation_time_ms").is_null());
  CHECK(story.metrics["generation_time_ms"] == 70.0);
  CHECK(story.metrics["output_tokens"] == 3);
}

TEST_CASE("moments are whole microseconds, and a preemption never precedes the token before it") {
  Story story;
  story.at(2'000'900ns, 0, event::Scheduled{});
  story.at(3'001'800ns, 0, token);
  story.at(3'000'000ns, 0, event::Preempted{});
  story.at(5'000'000ns, 0, event::Scheduled{});
  story.at(6'002'700ns, 0, last_token);
  story.at(7ms, 1, event::Ended{});
  story.at(7ms, 2, event::Ended{});
  CHECK(story.metrics["time_to_first_token_ms"] == 1.001);
  CHECK(story.metrics["generation_time_ms"] == 3.001);
  CHECK(story.metrics["preempted_time_ms"] == 1.999);
}

TEST_CASE("a step is its request's own, though the scheduler hears late of the one before") {
  Ledger ledger(0, {.max_num_seqs = 2, .max_num_batched_tokens = 10, .num_blocks = 8});
  const AcceptedPrompt prompt{std::make_shared<const std::vector<TokenId>>(10),
                              std::make_shared<const SamplingRules>()};
  const std::array choices{ChoiceId{RequestId{1}}, ChoiceId{RequestId{2}}};
  StepReport start;
  for (const ChoiceId choice : choices) {
    ledger.open({.id = choice.request, .prompts = {prompt}}, {}, {});
    start.events.push_back({choice, {}, event::Queued{}});
    start.events.push_back({choice, {}, event::Scheduled{}});
    const StepPart part{.choice = choice, .num_rows = 10, .num_logits = 1, .is_prefill = true};
    start.totals.planned.push_back(std::make_shared<const StepParts>(StepParts{part}));
  }
  ledger.apply(start, {});

  // The steps run from 0 to 10 ms and from 10 to 30. At 30 the scheduler first reports other news.
  const TimePoint now(30ms);
  ledger.apply({.totals = {.time = now}}, now);
  const auto land = [&](ChoiceId choice, Duration from, Duration length) {
    const StepWork work{.duration = length, .start = TimePoint(from)};
    const StepReport report{{{choice, now, last_token}}, {.step = work, .time = now}};
    return ledger.apply(report, now).finished.at(0).record->breakdown;
  };
  land(choices[0], 0ms, 10ms);
  const Breakdown second = land(choices[1], 10ms, 20ms);
  CHECK(second[TimeCause::own] == 20ms);
  CHECK(second[TimeCause::others_prefill] == 10ms);
}

}  // namespace
}  // namespace troupe
