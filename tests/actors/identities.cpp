// What must hold of any idle engine, whatever it has been through.
#include <cmath>
#include <map>
#include <numeric>

#include "tests/actors/expect.hpp"
#include "tests/actors/rig.hpp"

namespace troupe::test {
namespace {

struct Totals {
  int requests = 0;
  int rejections = 0;
  int choices = 0;
  int choices_with_a_token = 0;
  int corrupted_choices = 0;
  int output_tokens = 0;
  int preemptions = 0;
  std::int64_t prompt_tokens = 0;
  std::int64_t shared_tokens = 0;
  std::int64_t first_time_tokens = 0;  ///< Prompt tokens neither cached nor shared.
  std::int64_t recomputed_tokens = 0;
  bool all_completed = true;
  Breakdown time;
  WorkTokens work;
  DraftCounts drafts;
  std::map<std::string, TenantUse> tenants;
};

void check_intervals(const Timeline& timeline) {
  EXPECT_EQUAL(ms(*timeline.intake_time() + *timeline.queue_time() + *timeline.prefill_time() +
                  *timeline.generation_time()),
               ms(timeline.e2e_time()));
}

void check_breakdown(const ChoiceRecord& choice) {
  const Breakdown& time = choice.breakdown;
  const Timeline& timeline = choice.timeline;
  EXPECT_EQUAL(ms(time.total()), ms(timeline.e2e_time()));
  TROUPE_CHECK(std::ranges::min(time.parts) >= Duration::zero());
  EXPECT_EQUAL(ms(time[TimeCause::preempted]), ms(timeline.preempted_time()));
  EXPECT_EQUAL(ms(time[TimeCause::intake]), ms(timeline.intake_time().value_or(time.total())));
  if (timeline.output_tokens > 0) TROUPE_CHECK(time[TimeCause::own] > Duration::zero());
}

/// `engine` takes whatever is left, so the sum alone would hold even if the other causes were
/// wrong.
void check_against_the_device(const RequestRecord& record) {
  const Breakdown& time = record.breakdown;
  const Duration in_steps =
      time[TimeCause::own] + time[TimeCause::others_prefill] + time[TimeCause::others_decode];
  TROUPE_CHECK(in_steps + 1us >= record.bill.device_time);
  if (record.timeline.scheduled) return;
  EXPECT_EQUAL(ms(time[TimeCause::own]), 0);
  EXPECT_EQUAL(ms(record.bill.device_time), 0);
}

/// The positions behind the outputs that a choice's client saw.
int positions_behind(const ChoiceRecord& choice, const Client::Choice& seen) {
  const bool is_whole = is_completed(choice.finish_reason);
  if (seen.tokens.empty() && !is_whole) return 0;
  // The end of a grammar's text is an output too, and is drawn like a token.
  const auto num_outputs = is_whole ? seen.pieces.size() : seen.tokens.size();
  return choice.prompt_tokens - choice.cached_tokens - choice.shared_prompt_tokens +
         static_cast<int>(num_outputs) - 1;
}

void check_accounts(const Client& client) {
  const RequestRecord& record = *client.record;
  int num_seen = 0;
  bool is_of_the_last = false;
  for (const ChoiceRecord& choice : record.choices) {
    check_breakdown(choice);
    num_seen += positions_behind(choice, client.choices[choice.index]);
    is_of_the_last |= choice.timeline.finished == record.timeline.finished &&
                      choice.breakdown == record.breakdown;
  }
  TROUPE_CHECK(is_of_the_last);
  if (record.choices.size() == 1) check_against_the_device(record);
  const bool is_handed_over = client.is_streamed || is_completed(record.outcome);
  if (record.error_cause != ErrorCause::reply)
    EXPECT_EQUAL(record.work[Fate::delivered], is_handed_over ? num_seen : 0);
  if (is_completed(record.outcome)) EXPECT_EQUAL(record.work[Fate::abandoned], 0);
  TROUPE_CHECK(record.work[Fate::recomputed] >= record.timeline.recomputed_tokens);
  TROUPE_CHECK(record.work[Fate::draft_rejected] >=
               record.drafts.num_drafted - record.drafts.num_accepted());
  EXPECT_EQUAL(record.stragglers.size(), record.n > 1 ? record.choices.size() / record.n : 0);

  Duration blamed = record.breakdown[TimeCause::own];
  for (const Delay& delay : record.delayed_by) blamed += delay.time;
  TROUPE_CHECK(record.delayed_by.size() <= 3 && blamed <= record.timeline.e2e_time());
  TROUPE_CHECK(std::ranges::is_sorted(record.delayed_by, std::greater(), &Delay::time));
}

void check_record(const RequestRecord& record, const std::vector<Client::Choice>& choices) {
  EXPECT_EQUAL(record.choices.size(), choices.size());
  const auto has_token = [](const Client::Choice& seen) { return !seen.tokens.empty(); };
  FinishReason worst = FinishReason::stop;
  for (const ChoiceRecord& choice : record.choices) {
    const Client::Choice& seen = choices[choice.index];
    EXPECT_EQUAL(choice.timeline.output_tokens, std::ssize(seen.tokens));
    EXPECT_EQUAL(name_of(choice.finish_reason),
                 name_of(seen.finish_reason.value_or(FinishReason::error)));
    if (is_completed(choice.finish_reason) && has_token(seen)) check_intervals(choice.timeline);
    worst = std::max(worst, choice.finish_reason);
  }
  EXPECT_EQUAL(name_of(record.outcome), name_of(worst));
  if (is_completed(record.outcome) && std::ranges::all_of(choices, has_token))
    check_intervals(record.timeline);
}

void add_record(const RequestRecord& record, Totals& totals) {
  for (const ChoiceRecord& choice : record.choices) {
    totals.choices_with_a_token += choice.timeline.output_tokens > 0 ? 1 : 0;
    totals.output_tokens += choice.timeline.output_tokens;
    totals.corrupted_choices += choice.is_corrupted ? 1 : 0;
    totals.time += choice.breakdown;
    totals.drafts += choice.drafts;
    ++totals.choices;
  }
  totals.work += record.work;
  TenantUse& use = totals.tenants[record.tenant.empty() ? "default" : record.tenant];
  use.prompt_tokens += record.prompt_tokens;
  use.output_tokens += record.timeline.output_tokens;
  use.bill += record.bill;
  ++totals.requests;
  totals.preemptions += record.timeline.num_preemptions;
  totals.prompt_tokens += record.prompt_tokens;
  totals.shared_tokens += record.shared_prompt_tokens;
  totals.first_time_tokens +=
      record.prompt_tokens * record.n - record.cached_tokens - record.shared_prompt_tokens;
  totals.recomputed_tokens += record.timeline.recomputed_tokens;
  totals.all_completed = totals.all_completed && is_completed(record.outcome);
}

void add_client(const Client& client, const RecordList& records, Totals& totals) {
  EXPECT_EQUAL(client.num_faults, 0);
  TROUPE_CHECK(client.record.has_value() != client.error.has_value());
  if (client.record) {
    check_record(*client.record, client.choices);
    check_accounts(client);
    add_record(*client.record, totals);
  } else if (client.has_expired()) {
    const auto record = std::ranges::find(records, client.name(), &RequestRecord::id);
    TROUPE_CHECK(record != records.end() && !(*record)->timeline.scheduled);
    add_record(**record, totals);
  } else if (client.error->what() != std::string_view("the engine has stopped")) {
    ++totals.rejections;
  }
}

bool is_at_most(double part, double whole) {
  return part <= whole * (1 + 1e-7);
}

bool is_near(double sum, double whole) {
  return is_at_most(sum, whole) && is_at_most(whole, sum);
}

/// The counters also have the steps that landed after their request's record was closed.
void check_account_totals(const MetricsSnapshot& snapshot, const Totals& totals) {
  const auto value = [&](std::string_view name, const Labels& labels = {}) {
    return snapshot.total(name, labels).value;
  };
  for (const TimeCause cause : Breakdown::keys()) {
    TROUPE_CHECK(
        is_near(value("troupe_choice_time_seconds_total", {{"cause", std::string(name_of(cause))}}),
                to_seconds(totals.time[cause])));
  }
  const auto work = [&](Fate fate) {
    return value("troupe_work_tokens_total", {{"fate", std::string(name_of(fate))}});
  };
  EXPECT_EQUAL(value("troupe_work_tokens_total"), value("troupe_computed_tokens_total"));
  EXPECT_EQUAL(work(Fate::delivered), totals.work[Fate::delivered]);
  EXPECT_EQUAL(work(Fate::recomputed),
               value("troupe_computed_tokens_total", {{"kind", "recompute"}}));
  for (const Fate fate : WorkTokens::keys()) TROUPE_CHECK(work(fate) >= totals.work[fate]);
  if (totals.all_completed) EXPECT_EQUAL(work(Fate::abandoned), 0);

  if (totals.drafts.num_drafted > 0) {
    EXPECT_EQUAL(value("vllm:spec_decode_num_drafts_total"), totals.drafts.num_steps());
    EXPECT_EQUAL(value("vllm:spec_decode_num_draft_tokens_total"), totals.drafts.num_drafted);
    EXPECT_EQUAL(value("vllm:spec_decode_num_accepted_tokens_total"), totals.drafts.num_accepted());
    EXPECT_EQUAL(value("vllm:spec_decode_num_accepted_tokens_per_pos_total"),
                 totals.drafts.num_accepted());
  }

  if (totals.tenants.empty()) return;  // A tenant's series appear with its first request.
  TROUPE_CHECK(is_near(value("troupe_tenant_device_seconds_total"), value("troupe_step_seconds")));
  TROUPE_CHECK(is_near(value("troupe_tenant_kv_block_seconds_total"),
                       value("troupe_kv_block_seconds_total")));
  EXPECT_EQUAL(value("troupe_tenant_requests_total"), totals.requests);
  const bool is_none_late = value("troupe_work_tokens_total") == totals.work.total();
  for (const auto& [name, use] : totals.tenants) {
    const Labels tenant{{"tenant", name}};
    EXPECT_EQUAL(value("troupe_tenant_prompt_tokens_total", tenant), use.prompt_tokens);
    EXPECT_EQUAL(value("troupe_tenant_output_tokens_total", tenant), use.output_tokens);
    TROUPE_CHECK((is_none_late ? is_near : is_at_most)(
        to_seconds(use.bill.device_time), value("troupe_tenant_device_seconds_total", tenant)));
    TROUPE_CHECK(is_at_most(use.bill.kv_block_seconds,
                            value("troupe_tenant_kv_block_seconds_total", tenant)));
  }
}

}  // namespace

void Rig::check_identities() {
  Totals totals;
  const RecordList records = recent_records();
  for (const auto& client : clients()) add_client(*client, records, totals);
  const MetricsSnapshot snapshot = metrics();
  const auto value = [&](std::string_view name, const Labels& labels = {}) {
    return snapshot.total(name, labels).value;
  };
  const auto count = [&](std::string_view name) {
    return static_cast<int>(snapshot.total(name).count());
  };

  EXPECT_EQUAL(value("vllm:generation_tokens_total"), totals.output_tokens);
  EXPECT_EQUAL(value("vllm:request_generation_tokens"), totals.output_tokens);
  EXPECT_EQUAL(value("troupe_request_output_tokens"), totals.output_tokens);
  EXPECT_EQUAL(value("vllm:request_success_total"), totals.choices);
  EXPECT_EQUAL(value("vllm:corrupted_requests_total"), totals.corrupted_choices);
  TROUPE_CHECK(totals.corrupted_choices <=
               value("vllm:request_success_total", {{"finished_reason", "error"}}));
  EXPECT_EQUAL(value("troupe_requests_total"), totals.requests);
  EXPECT_EQUAL(value("troupe_requests_rejected_total"), totals.rejections);
  EXPECT_EQUAL(value("troupe_prompt_tokens_total"), totals.prompt_tokens);
  EXPECT_EQUAL(value("troupe_shared_prompt_tokens_total"), totals.shared_tokens);
  EXPECT_EQUAL(value("vllm:prompt_tokens_by_source_total"), value("vllm:prompt_tokens_total"));
  EXPECT_EQUAL(value("vllm:num_preemptions_total"), totals.preemptions);
  EXPECT_EQUAL(count("troupe_choice_preempted_seconds"), totals.preemptions);
  EXPECT_EQUAL(count("vllm:time_to_first_token_seconds"), totals.choices_with_a_token);
  EXPECT_EQUAL(count("vllm:inter_token_latency_seconds"),
               totals.output_tokens - totals.choices_with_a_token);
  EXPECT_EQUAL(value("troupe_computed_tokens_total"), value("vllm:iteration_tokens_total"));
  check_account_totals(snapshot, totals);
  if (exit_cause().empty()) {
    TROUPE_CHECK(is_near(value("troupe_step_seconds"), to_seconds(busy_time())));
    TROUPE_CHECK(ranks_agree());
    EXPECT_EQUAL(value("troupe_computed_tokens_total"),
                 std::accumulate(step_sizes().begin(), step_sizes().end(), 0));
  }
  if (totals.all_completed) {
    EXPECT_EQUAL(value("troupe_computed_tokens_total", {{"kind", "prefill"}}),
                 totals.first_time_tokens);
    TROUPE_CHECK(value("troupe_computed_tokens_total", {{"kind", "recompute"}}) >=
                 totals.recomputed_tokens);
  }
  for (const char* gauge :
       {"vllm:num_requests_running", "vllm:num_requests_waiting", "vllm:num_requests_preempted",
        "vllm:kv_cache_usage_perc", "troupe_requests_in_flight", "troupe_choices_waiting",
        "troupe_oldest_waiting_seconds"}) {
    expect_equal(value(gauge), 0, gauge, __FILE__, __LINE__);
  }
  EXPECT_EQUAL(value("troupe_kv_blocks", {{"state", "used"}}), 0);
}

}  // namespace troupe::test
