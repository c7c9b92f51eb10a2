// Seeded random workloads: whatever the load, each choice gets the tokens that it would get alone.
#include <random>

#include "tests/actors/rig.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

class Workload {
 public:
  explicit Workload(int seed) : random_(seed) {}

  int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  bool one_in(int count) { return between(1, count) == 1; }

  RigOptions options() {
    const int max_num_seqs = between(1, 12);
    return {.steps_in_flight = between(1, 2),
            .num_ranks = between(1, 2),
            .num_replicas = one_in(4) ? 2 : 1,
            .num_blocks = between(6, 24),
            .max_num_seqs = max_num_seqs,
            .max_num_batched_tokens = between(max_num_seqs, 64),
            .enable_prefix_caching = !one_in(3),
            .admission = one_in(2) ? AdmissionPolicy::forecast : AdmissionPolicy::optimistic};
  }

  Request request() {
    Request request{
        .n = one_in(2) ? 1 : between(2, 5), .max_tokens = between(1, 40), .seed = between(0, 1000)};
    // Few variants, so that prefixes are shared.
    for (int i = one_in(4) ? 3 : 1; i > 0; --i)
      request.prompts.push_back({letters(between(1, 56), between(0, 2))});
    if (one_in(3)) request.stop = {std::string(1, static_cast<char>('a' + between(0, 25)))};
    if (one_in(5)) request.stop_token_ids = {between(0, 25)};
    if (one_in(8)) request.prompt_logprobs = 0;
    if (one_in(3)) request.priority = between(-1, 1);
    return request;
  }

 private:
  std::mt19937 random_;
};

std::vector<TokenId> tokens_alone(const Request& request, int index) {
  const auto& prompt = std::get<std::vector<TokenId>>(request.prompts[index / request.n].content);
  std::vector<TokenId> tokens =
      follow(mixed_letter, prompt, *request.seed + index, *request.max_tokens);
  std::vector<TokenId> enders = request.stop_token_ids;
  for (const std::string& stop : request.stop) enders.push_back(stop[0] - 'a');
  const auto end = std::ranges::find_first_of(tokens, enders);
  if (end != tokens.end()) tokens.erase(end + 1, tokens.end());
  return tokens;
}

void check_client(const Request& request, const Client& client) {
  CHECK(std::ranges::is_sorted(client.first_seen));
  for (int index = 0; index < std::ssize(client.choices); ++index) {
    const Client::Choice& choice = client.choices[index];
    std::vector<TokenId> expected = tokens_alone(request, index);
    if (choice.finish_reason == FinishReason::abort)
      expected.resize(std::min(choice.tokens.size(), expected.size() - 1));
    CHECK(choice.tokens == expected);
    if (!request.prompt_logprobs || choice.tokens.empty()) continue;
    CHECK(std::ssize(*choice.prompt_logprobs) == client.record->choices[index].prompt_tokens - 1);
  }
}

void check_gauges(const MetricsSnapshot& snapshot, const RigOptions& options) {
  CHECK(snapshot.total("vllm:num_requests_preempted").value <=
        snapshot.total("vllm:num_requests_waiting").value);
  CHECK(snapshot.total("troupe_choices_waiting").value ==
        snapshot.total("vllm:num_requests_waiting").value);
  CHECK(snapshot.total("vllm:num_requests_running").value <=
        options.max_num_seqs * options.num_replicas);
  CHECK(snapshot.total("troupe_kv_blocks").value == options.num_blocks * options.num_replicas);
}

TEST_CASE("random workloads keep every identity and change no token") {
  double preemptions = 0;
  double aborts = 0;
  double stops = 0;
  double prefix_hits = 0;
  for (int seed = 0; seed < 60; ++seed) {
    INFO("seed " << seed);
    Workload workload(seed);
    const RigOptions options = workload.options();
    const bool has_aborts = !workload.one_in(3);
    Rig rig(options);
    std::vector<std::pair<Request, const Client*>> sent;
    for (int i = 0; i < 16; ++i) {
      Request request = workload.request();
      sent.emplace_back(request, &rig.submit(request));
      if (has_aborts && workload.one_in(3)) rig.cancel(*sent[workload.between(0, i)].second);
      if (workload.one_in(12)) rig.reset_prefix_cache();
      for (int steps = workload.between(0, 8); steps > 0; --steps) rig.step();
      if (workload.one_in(2)) check_gauges(rig.metrics(), options);
    }
    rig.run();

    REQUIRE(rig.exit_cause().empty());
    rig.check_identities();
    for (const auto& [request, client] : sent) check_client(request, *client);
    preemptions += rig.value("vllm:num_preemptions_total");
    aborts += rig.value("troupe_requests_total", {{"outcome", "abort"}});
    stops += rig.value("troupe_requests_total", {{"outcome", "stop"}});
    prefix_hits += rig.value("vllm:prefix_cache_hits_total");
  }
  // The workloads must really have met each of these.
  CHECK(std::min({preemptions, aborts, stops, prefix_hits}) > 50);
}

TEST_CASE("where no choice outlives its prediction, the forecast never has to preempt") {
  for (int seed = 0; seed < 30; ++seed) {
    INFO("seed " << seed);
    Workload workload(seed);
    RigOptions options = workload.options();
    options.admission = AdmissionPolicy::forecast;
    Rig rig(options);
    for (int i = 0; i < 16; ++i) {
      Request request = workload.request();
      request.priority = 0;
      request.ignore_eos = true;
      request.stop.clear();
      request.stop_token_ids.clear();
      rig.submit(std::move(request));
      for (int steps = workload.between(0, 8); steps > 0; --steps) rig.step();
    }
    rig.run();
    REQUIRE(rig.exit_cause().empty());
    CHECK(rig.value("vllm:num_preemptions_total") == 0);
  }
}

}  // namespace
}  // namespace troupe::test
