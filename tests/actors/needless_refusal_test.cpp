// A request that can be served in its time, and harms no other, is not refused.
#include "tests/actors/traffic.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

Request of_known_length(std::vector<TokenId> prompt, int length, Patience patience = {},
                        const std::string& tenant = "") {
  Request request = request_for(std::move(prompt), length);
  request.ignore_eos = true;
  request.patience = patience;
  request.tenant = tenant;
  return request;
}

Duration time_to_answer(Rig& rig, const Client& client) {
  for (rig.settle(); !client.is_answered();) rig.steps(1);
  REQUIRE(client.record);
  return client.record->timeline.e2e_time();
}

TEST_CASE("a brief request is not refused for a long one that needs most of its time") {
  // Alone they take 504 s and 567 s, at 10.5 ms a step. Beside another they would take 12 ms.
  const int length = GENERATE(48'000, 54'000);
  RigOptions options = cpu_like(256);
  options.max_positions = 60'000;
  Rig rig(options);
  const Patience patience{.whole_reply = 600s};
  for (const int n : {1, 4, 16}) {  // So that it knows what a row costs.
    rig.submit(request_for(letters(8, n), 20, n));
    rig.run();
  }
  rig.submit(of_known_length(letters(8), length, patience));
  rig.steps(40);
  CHECK(time_to_answer(rig, rig.submit(of_known_length(letters(8, 1), 4, patience))) < 1s);

  const Client& as_long = rig.submit(of_known_length(letters(8, 2), 39'000, patience));
  rig.settle();
  REQUIRE(as_long.error);
  CHECK_THAT(as_long.error->what(), contains("would make an earlier one miss its time-out"));
}

TEST_CASE("short requests are not taken to run one at a time because long ones have to") {
  Rig rig({.num_blocks = 256, .max_num_seqs = 16, .policy = SchedulingPolicy::fair});
  for (const int variant : {0, 1})
    rig.submit(of_known_length(letters(2500, variant), 100, {}, "a"));
  rig.steps(20);
  REQUIRE(rig.value("troupe_choices_waiting", {{"reason", "kv"}}) == 1);
  std::vector<const Client*> clients(10);  // Each takes 2 s.
  for (const Client*& client : clients)
    client = &rig.submit(of_known_length(letters(8, 2), 40, {.whole_reply = 10s}, "b"));
  for (const Client* client : clients) CHECK(time_to_answer(rig, *client) < 3s);
}

TEST_CASE("nor because their starts are staggered") {
  Rig rig({.num_blocks = 256, .max_num_seqs = 64, .policy = SchedulingPolicy::fair});
  for (int count = 0; count < 40; ++count) rig.submit(of_known_length(letters(8), 256));
  rig.steps(10);
  REQUIRE(rig.value("troupe_choices_waiting", {{"reason", "kv"}}) > 20);
  const Client& client = rig.submit(of_known_length(letters(8), 256, {.whole_reply = 50s}));
  CHECK(time_to_answer(rig, client) < 50s);
}

TEST_CASE("a light tenant is not taken to be held back because a flood is") {
  Rig rig(cpu_like(256));
  rig.submit(of_known_length(letters(8), 400, {}, "light"));
  rig.steps(10);
  for (int count = 0; count < 150; ++count) {
    rig.submit(of_known_length(letters(8, 1), 400, {}, "flood"));
    rig.steps(1);
  }
  REQUIRE(rig.value("vllm:num_requests_running") < 70);
  std::vector<const Client*> clients(40);
  for (const Client*& client : clients)
    client = &rig.submit(of_known_length(letters(8, 2), 200, {.first_output = 5s}, "light"));
  rig.steps(10);  // Of under 0.5 s each.
  for (const Client* client : clients) CHECK(!client->first_seen.empty());
}

TEST_CASE("a small request is not refused for several large ones, which it passes") {
  Rig rig({.num_blocks = 1024, .max_num_seqs = 16, .policy = SchedulingPolicy::fair});
  for (int variant = 0; variant < 3; ++variant)
    rig.submit(request_for(letters(8, variant), 100, 200));
  rig.steps(20);
  const Client& client = rig.submit(of_known_length(letters(4, 9), 4, {.whole_reply = 1s}));
  CHECK(time_to_answer(rig, client) < 1s);
}

TEST_CASE("a request is refused only if it would be late on every replica") {
  Rig rig({.num_replicas = 2, .num_blocks = 256, .max_num_seqs = 1});
  // It takes 5 s, and its prefix draws it to the replica that has had it.
  const Request request = of_known_length(letters(1025), 100, {.whole_reply = 8s});
  const Client& first = rig.submit(request);
  rig.steps(20);
  const Client& second = rig.submit(request);
  rig.steps(40);
  const Client& third = rig.submit(request);
  rig.run();
  REQUIRE(second.record);
  CHECK(second.record->engine != first.record->engine);
  REQUIRE(third.error);
  CHECK(third.error->reason() == RejectReason::overloaded);
  rig.check_identities();
}

}  // namespace
}  // namespace troupe::test
