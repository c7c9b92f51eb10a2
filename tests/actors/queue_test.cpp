// The limits on the queue: choices, prompt tokens and time.
#include "tests/actors/rig.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

TEST_CASE("a full queue refuses requests until choices leave it") {
  Rig rig({.max_num_seqs = 1, .queue = {.max_choices = 3, .max_prompt_tokens = 100}});
  rig.submit(request_for(letters(4), 2));
  rig.settle();
  const Client& queued = rig.submit(request_for(letters(4), 2, 3));
  const Client& refused = rig.submit(request_for(letters(4), 2));
  rig.settle();
  CHECK(refused.error->reason() == RejectReason::queue_full);
  CHECK_THAT(refused.error->what(), contains("--max-num-queued-reqs"));
  CHECK(refused.error->limit == QueueLimit::max_num_queued_reqs);

  rig.steps(2);
  const Client& after_admission = rig.submit(request_for(letters(4), 2));
  rig.cancel(queued);
  rig.settle();
  const Client& after_abort = rig.submit(request_for(letters(4), 2, 2));
  rig.run();
  CHECK(after_admission.record);
  CHECK(after_abort.record);
  rig.check_identities();
}

TEST_CASE("queued prompt tokens count each prompt once, until it starts or is aborted") {
  Rig rig({.max_num_seqs = 1, .queue = {.max_choices = 4, .max_prompt_tokens = 30}});
  const Client& oversized = rig.submit(request_for(letters(40), 2));  // The queue is empty.
  rig.settle();
  rig.submit(request_for(letters(20), 2, 2));
  const Client& refused = rig.submit(request_for(letters(11), 2, 2));
  rig.settle();
  CHECK(refused.error->reason() == RejectReason::queue_full);
  CHECK_THAT(refused.error->what(), contains("20 prompt tokens are queued, and 11 more would pass "
                                             "the limit of 30 (--max-num-queued-tokens)"));
  CHECK(refused.error->limit == QueueLimit::max_num_queued_tokens);
  const Client& aborted = rig.submit(request_for(letters(10), 2, 2));
  rig.steps(2);
  rig.cancel(aborted);
  rig.settle();
  const Client& small = rig.submit(request_for(letters(1), 2));
  const Client& filling = rig.submit(request_for(letters(29), 2));
  rig.run();
  for (const Client* client : {&oversized, &aborted, &small, &filling}) CHECK(client->record);
  CHECK(rig.value("troupe_requests_rejected_total", {{"reason", "queue_full"}}) == 1);
  rig.check_identities();
}

TEST_CASE(
    "prompts that only wait to be tokenized are bounded too, the small apart from the large") {
  Rig rig({});
  int num_done = 0;
  std::vector<RequestError> errors;
  const auto tokenize = [&](int num_kib, int count) {
    for (int i = 0; i < count; ++i) {
      rig.tokenize({std::vector<TokenId>(num_kib << 8)}, [&](const auto& result) {
        const auto* error = std::get_if<RequestError>(&result);
        error ? errors.push_back(*error) : static_cast<void>(++num_done);
      });
      rig.run_actor(rig.find(Role::intake));
    }
  };
  tokenize(63, 2048 + 1);  // Each counts a KiB more, so 2,048 make 128 MiB.
  tokenize(65, 1);
  REQUIRE(errors.size() == 1);
  CHECK(errors[0].reason() == RejectReason::queue_full);
  CHECK_THAT(errors[0].what(), contains("134217728 bytes of small prompts"));
  rig.settle();
  tokenize(63, 1);
  rig.settle();
  CHECK(num_done == 2048 + 2);
}

TEST_CASE("a priority is refused unless priorities are on") {
  Rig rig({.queue = {.max_choices = 1}});
  Request request = request_for(letters(4), 2);
  request.priority = -3;
  const Client& client = rig.submit(request);
  rig.run();
  CHECK(client.error->reason() == RejectReason::invalid);
  CHECK(client.error->field() == "priority");
  CHECK_THAT(client.error->what(), contains("--scheduling-policy priority, got -3"));
}

TEST_CASE("a request that has not started in time is rejected, mid-step, and counted once") {
  Rig rig({.steps_in_flight = GENERATE(1, 2),
           .max_num_seqs = 1,
           .queue = {.max_choices = 4, .max_prompt_tokens = 100},
           .max_queue_time = 120ms});
  const Client& in_waves = rig.submit(request_for(letters(4), 5, 2));
  rig.settle();
  const Client& late = rig.submit(request_for(letters(4), 2, 2));
  rig.steps(1);
  const Client& later = rig.submit(request_for(letters(4), 2));
  rig.steps(1);
  rig.pass_time(19ms);
  CHECK(!late.error);
  rig.pass_time(1ms);
  REQUIRE(late.error);
  CHECK(late.error->reason() == RejectReason::queue_full);
  CHECK_THAT(late.error->what(), contains("0.12 s (--max-queue-time)"));
  CHECK(rig.value("vllm:num_requests_waiting") == 2);
  CHECK(!later.error);
  rig.pass_time(50ms);
  CHECK(later.error);

  const Client& aborted = rig.submit(request_for(letters(4), 2, 3));  // The queue has room again.
  rig.cancel(aborted);
  rig.run();
  CHECK(aborted.record->outcome == FinishReason::abort);
  CHECK(in_waves.record->outcome == FinishReason::length);  // It had started.
  CHECK(rig.value("troupe_requests_total", {{"outcome", "error"}}) == 2);
  CHECK(rig.value("troupe_request_e2e_seconds", {{"outcome", "error"}}) == Approx(2 * 0.12));
  CHECK(rig.value("vllm:request_success_total", {{"finished_reason", "error"}}) == 3);
  CHECK(rig.value("troupe_requests_rejected_total") == 0);
  rig.check_identities();
}

}  // namespace
}  // namespace troupe::test
