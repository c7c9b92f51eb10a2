// What must hold of any idle engine, whatever it has been through.
#include <numeric>

#include "tests/actors/rig.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

struct Totals {
  int requests = 0;
  int choices = 0;
  int choices_with_a_token = 0;
  int output_tokens = 0;
  int preemptions = 0;
  std::int64_t prompt_tokens = 0;
  std::int64_t shared_tokens = 0;
  std::int64_t first_time_tokens = 0;  ///< Prompt tokens neither cached nor shared.
  std::int64_t recomputed_tokens = 0;
  bool all_completed = true;
};

void check_intervals(const Timeline& timeline) {
  CHECK(*timeline.intake_time() + *timeline.queue_time() + *timeline.prefill_time() +
            *timeline.generation_time() ==
        timeline.e2e_time());
}

void add_client(const Client& client, Totals& totals) {
  CHECK(client.num_faults == 0);
  REQUIRE(client.record.has_value() != client.error.has_value());
  if (client.error) return;
  const RequestRecord& record = *client.record;
  REQUIRE(record.choices.size() == client.choices.size());
  // The phases run to the last token, and a grammar's dead end is found in the step after it.
  const auto ends_on_a_token = [](const Client::Choice& seen) {
    return !seen.tokens.empty() && seen.pieces.size() == seen.tokens.size();
  };
  for (const ChoiceRecord& choice : record.choices) {
    const Client::Choice& seen = client.choices[choice.index];
    CHECK(choice.timeline.output_tokens == std::ssize(seen.tokens));
    CHECK(choice.finish_reason == seen.finish_reason.value_or(FinishReason::error));
    if (is_completed(choice.finish_reason) && ends_on_a_token(seen))
      check_intervals(choice.timeline);
    totals.choices_with_a_token += seen.tokens.empty() ? 0 : 1;
    totals.output_tokens += static_cast<int>(seen.tokens.size());
    ++totals.choices;
  }
  if (is_completed(record.outcome) && std::ranges::all_of(client.choices, ends_on_a_token))
    check_intervals(record.timeline);
  ++totals.requests;
  totals.preemptions += record.timeline.num_preemptions;
  totals.prompt_tokens += record.prompt_tokens;
  totals.shared_tokens += record.shared_prompt_tokens;
  totals.first_time_tokens +=
      record.prompt_tokens * record.n - record.cached_tokens - record.shared_prompt_tokens;
  totals.recomputed_tokens += record.timeline.recomputed_tokens;
  totals.all_completed = totals.all_completed && is_completed(record.outcome);
}

}  // namespace

void Rig::check_identities() {
  Totals totals;
  for (const auto& client : clients()) add_client(*client, totals);
  const MetricsSnapshot snapshot = metrics();
  const auto value = [&](std::string_view name, const Labels& labels = {}) {
    return snapshot.total(name, labels).value;
  };
  const auto count = [&](std::string_view name) {
    return static_cast<int>(snapshot.total(name).count());
  };

  CHECK(value("vllm:generation_tokens_total") == totals.output_tokens);
  CHECK(value("vllm:request_generation_tokens") == totals.output_tokens);
  CHECK(value("troupe_request_output_tokens") == totals.output_tokens);
  CHECK(value("vllm:request_success_total") == totals.choices);
  CHECK(value("troupe_requests_total") == totals.requests);
  CHECK(value("troupe_prompt_tokens_total") == totals.prompt_tokens);
  CHECK(value("troupe_shared_prompt_tokens_total") == totals.shared_tokens);
  CHECK(value("vllm:prompt_tokens_by_source_total") == value("vllm:prompt_tokens_total"));
  CHECK(value("vllm:num_preemptions_total") == totals.preemptions);
  CHECK(count("troupe_choice_preempted_seconds") == totals.preemptions);
  CHECK(count("vllm:time_to_first_token_seconds") == totals.choices_with_a_token);
  CHECK(count("vllm:inter_token_latency_seconds") ==
        totals.output_tokens - totals.choices_with_a_token);
  CHECK(value("troupe_computed_tokens_total") == value("vllm:iteration_tokens_total"));
  if (exit_cause().empty()) {
    CHECK(ranks_agree());
    CHECK(value("troupe_computed_tokens_total") ==
          std::accumulate(step_sizes().begin(), step_sizes().end(), 0));
  }
  if (totals.all_completed) {
    CHECK(value("troupe_computed_tokens_total", {{"kind", "prefill"}}) == totals.first_time_tokens);
    CHECK(value("troupe_computed_tokens_total", {{"kind", "recompute"}}) >=
          totals.recomputed_tokens);
  }
  for (const char* gauge :
       {"vllm:num_requests_running", "vllm:num_requests_waiting", "vllm:num_requests_preempted",
        "vllm:kv_cache_usage_perc", "troupe_requests_in_flight", "troupe_choices_waiting"}) {
    INFO(gauge);
    CHECK(value(gauge) == 0);
  }
  CHECK(value("troupe_kv_blocks", {{"state", "used"}}) == 0);
}

}  // namespace troupe::test
