// Several ranks in a replica, and several replicas behind one intake.
#include "tests/actors/rig.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

TEST_CASE("every rank computes the same contexts, with the tokens that rank 0 drew") {
  Rig rig({.steps_in_flight = GENERATE(1, 2),
           .num_ranks = 3,
           .num_blocks = 6,
           .admission = AdmissionPolicy::optimistic});
  rig.submit(request_for(letters(20), 40, 3));
  rig.run();
  CHECK(rig.value("vllm:num_preemptions_total") > 0);
  CHECK(rig.value("troupe_worker_busy_seconds_total", {{"rank", "2"}}) ==
        0);  // Only rank 0 takes time.
  rig.check_identities();
}

TEST_CASE("a rank that fails, whichever it is, ends the requests on every replica") {
  Rig rig({.steps_in_flight = 2, .num_ranks = 2, .num_replicas = 2});
  const Client& first = rig.submit(request_for(letters(10), 20));
  const Client& second = rig.submit(request_for(letters(10, 1), 20));
  rig.steps(4);
  rig.fail_next_step(GENERATE(0, 1));
  rig.run();
  CHECK(first.record->engine != second.record->engine);
  CHECK(first.record->error == "the worker failed: the device is on fire");
  CHECK(second.record->error == first.record->error);
  CHECK(rig.num_abandoned_devices() == 4);
  rig.check_identities();
}

TEST_CASE("a step has not landed while one rank is still in it, and in the end times out") {
  Rig rig({.num_ranks = 2});
  const Client& client = rig.submit(request_for(letters(10), 20));
  rig.steps(2);
  rig.hold(rig.find(Role::worker));
  rig.run();
  CHECK(rig.step_sizes().size() == 3);
  CHECK(client.choices[0].tokens.size() == 2);
  rig.pass_time(Rig::step_timeout);
  CHECK_THAT(client.record->error, contains("--step-timeout"));
  CHECK(rig.num_abandoned_devices() == 2);
}

TEST_CASE("each replica counts its own requests under its own label") {
  Rig rig({.num_replicas = 2});
  CHECK(rig.value("vllm:cache_config_info", {{"engine", "1"}}) == 1);
  const Client& first = rig.submit(request_for(letters(10), 3, 2));
  rig.settle();
  const Client& second = rig.submit(request_for(letters(7, 1), 5));
  CHECK(rig.value("vllm:num_requests_running", {{"engine", "0"}}) == 2);
  CHECK(rig.value("vllm:num_requests_running", {{"engine", "1"}}) == 1);
  rig.run();
  CHECK(first.record->engine == 0);
  CHECK(second.record->engine == 1);
  CHECK(rig.value("vllm:generation_tokens_total", {{"engine", "0"}}) == 6);
  CHECK(rig.value("vllm:generation_tokens_total", {{"engine", "1"}}) == 5);
  CHECK(rig.value("troupe_prompt_tokens_total", {{"engine", "1"}}) == 7);
  rig.check_identities();
}

TEST_CASE("new requests avoid a replica whose choices wait for KV, and return once it has room") {
  Rig rig({.num_replicas = 2, .num_blocks = 8});
  const Client& heavy = rig.submit(request_for(letters(100), 20));
  rig.settle();
  const Client& many = rig.submit(request_for(letters(2, 1), 10, 6));
  rig.settle();
  const Client& blocked = rig.submit(request_for(letters(127, 2), 1));
  rig.steps(2);
  const Client& diverted = rig.submit(request_for(letters(2, 3), 1));
  rig.run();
  CHECK(heavy.record->engine == 0);
  CHECK(many.record->engine == 1);
  CHECK(blocked.record->engine == 0);
  CHECK(diverted.record->engine == 1);

  const Client& later = rig.submit(request_for(letters(127, 2), 1));
  rig.run();
  CHECK(later.record->engine == 0);
  CHECK(later.record->cached_tokens == 112);
}

}  // namespace
}  // namespace troupe::test
