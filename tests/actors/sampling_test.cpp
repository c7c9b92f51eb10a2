// Plain generation, chunked prefill, forking and prefix caching, with exact times and counts.
#include "tests/actors/rig.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

/// The samples of a histogram that are at most `bound`.
std::uint64_t up_to(const Series& histogram, double bound) {
  return std::ranges::find(histogram.buckets, bound, &Bucket::upper_bound)->count;
}

TEST_CASE("when a step takes 50 ms, so do the first token and every gap") {
  Rig rig({.steps_in_flight = GENERATE(1, 2), .num_ranks = GENERATE(1, 2)});
  const Client& client = rig.submit(request_for(letters(10), 5));
  rig.run();

  const Timeline& timeline = client.record->timeline;
  CHECK(ms(timeline.intake_time()) == 0);
  CHECK(ms(timeline.queue_time()) == 0);
  CHECK(ms(timeline.arrival_to_first_token()) == 50);
  CHECK(ms(timeline.generation_time()) == 200);
  CHECK(ms(timeline.mean_itl()) == 50);
  CHECK(ms(timeline.max_itl) == 50);
  CHECK(ms(timeline.e2e_time()) == 250);
  CHECK(timeline.tokens_per_second() == 20);
  CHECK(client.choices[0].tokens == follow(mixed_letter, letters(10), 0, 5));

  const Series first = rig.metrics().total("vllm:time_to_first_token_seconds");
  CHECK(up_to(first, 0.04) == 0);
  CHECK(up_to(first, 0.06) == 1);
  const Series gaps = rig.metrics().total("vllm:inter_token_latency_seconds");
  CHECK(up_to(gaps, 0.025) == 0);
  CHECK(up_to(gaps, 0.05) == 4);
  CHECK(rig.value("troupe_worker_busy_seconds_total") == Approx(0.25));
  CHECK(rig.value("troupe_discarded_tokens_total") == 0);
  rig.check_identities();
}

TEST_CASE("a 10-token prompt under a budget of 4 takes steps of 4, 4, 2 and 1") {
  Rig rig({.steps_in_flight = GENERATE(1, 2), .max_num_seqs = 4, .max_num_batched_tokens = 4});
  const Client& client = rig.submit(request_for(letters(10), 2));
  rig.run();

  CHECK(rig.step_sizes() == std::vector{4, 4, 2, 1});
  CHECK(ms(client.record->timeline.prefill_time()) == 150);
  CHECK(rig.count("vllm:iteration_tokens_total") == 4);
  for (const MetricFamily& family : rig.metrics().families) {
    const bool is_per_request = family.name.find("request_") != std::string::npos ||
                                family.name.find("first_token") != std::string::npos;
    if (family.type != MetricType::histogram || !is_per_request) continue;
    if (family.name.starts_with("http_")) continue;  // The rig has no HTTP server.
    INFO(family.name);
    CHECK(rig.count(family.name) == (family.name == "troupe_request_straggler_seconds" ? 0 : 1));
  }
  rig.check_identities();
}

TEST_CASE("a reply of one token has no time per token") {
  Rig rig({});
  const Client& client = rig.submit(request_for(letters(3), 1));
  rig.run();
  CHECK(!client.record->timeline.mean_itl());
  CHECK(!client.record->timeline.max_itl);
  CHECK(ms(client.record->timeline.generation_time()) == 0);
  CHECK(rig.count("vllm:request_time_per_output_token_seconds") == 0);
  CHECK(rig.count("vllm:request_decode_time_seconds") == 1);
}

TEST_CASE("a request that arrives during a step waits for the next one that is planned") {
  const int depth = GENERATE(1, 2);
  Rig rig({.steps_in_flight = depth});
  rig.submit(request_for(letters(10), 10));
  rig.steps(2);
  const Client& late = rig.submit(request_for(letters(10, 1), 2));
  CHECK(rig.value("troupe_choices_waiting", {{"reason", "slots"}}) == 1);
  rig.run();
  CHECK(ms(late.record->timeline.queue_time()) == 50);
  CHECK(ms(late.record->timeline.prefill_time()) == 50 * depth);
  rig.check_identities();
}

TEST_CASE("four choices of a 10-token prompt compute it once") {
  Rig rig({.steps_in_flight = GENERATE(1, 2), .enable_prefix_caching = GENERATE(true, false)});
  const Client& client = rig.submit(request_for(letters(10), 3, 4));
  rig.run();

  CHECK(rig.step_sizes() == std::vector{10, 4, 4});
  for (const ChoiceRecord& choice : client.record->choices) {
    CHECK(client.choices[choice.index].tokens ==
          follow(mixed_letter, letters(10), choice.index, 3));
    CHECK(ms(choice.timeline.prefill_time()) == 50);
    CHECK(ms(choice.timeline.e2e_time()) == 150);
  }
  CHECK(client.record->shared_prompt_tokens == 30);
  CHECK(client.record->timeline.tokens_per_second() == 80);
  CHECK(rig.value("troupe_requests_total") == 1);
  CHECK(rig.value("vllm:request_success_total") == 4);
  CHECK(rig.value("troupe_prompt_tokens_total") == 10);
  CHECK(rig.value("vllm:prompt_tokens_total") == 40);
  CHECK(rig.value("vllm:prompt_tokens_cached_total") == 30);
  CHECK(rig.value("vllm:prompt_tokens_by_source_total", {{"source", "local_compute"}}) == 10);
  CHECK(rig.value("vllm:prefix_cache_hits_total") == 0);
  CHECK(rig.value("vllm:request_params_n") == 4);
  CHECK(rig.count("vllm:request_params_n") == 1);
  rig.check_identities();
}

TEST_CASE("forked choices share the prompt's full blocks and copy its partial one") {
  Rig rig({});
  rig.submit(request_for(letters(40), 3, 4));
  rig.steps(1);
  CHECK(rig.value("troupe_kv_blocks", {{"state", "used"}}) == 2 + 4);
  CHECK(rig.value("vllm:num_requests_running") == 4);
}

TEST_CASE("five choices in two slots run in waves, and the request's record spans them") {
  Rig rig({.steps_in_flight = GENERATE(1, 2), .max_num_seqs = 2, .enable_prefix_caching = false});
  const Client& client = rig.submit(request_for(letters(20), 3, 5));
  CHECK(rig.value("vllm:num_requests_running") == 2);
  CHECK(rig.value("troupe_choices_waiting", {{"reason", "slots"}}) == 3);
  rig.run();

  CHECK(rig.step_sizes() == std::vector{20, 2, 2, 20, 2, 2, 20, 1, 1});
  CHECK(client.first_seen == std::vector{0, 1, 2, 3, 4});
  for (const ChoiceRecord& choice : client.record->choices) {
    const int wave = choice.index / 2;
    CHECK(client.choices[choice.index].tokens ==
          follow(mixed_letter, letters(20), choice.index, 3));
    CHECK(ms(choice.timeline.queue_time()) == 150 * wave);
    CHECK(ms(choice.timeline.arrival_to_first_token()) == 150 * wave + 50);
  }
  const Timeline& whole = client.record->timeline;
  CHECK(ms(whole.queue_time()) == 0);
  CHECK(ms(whole.prefill_time()) == 50);
  CHECK(ms(whole.generation_time()) == 400);
  CHECK(ms(whole.mean_itl()) == 50);
  CHECK(ms(whole.e2e_time()) == 450);
  CHECK(ms(client.record->straggler_time) == 300);
  CHECK(client.record->shared_prompt_tokens == 2 * 20);
  rig.check_identities();
}

TEST_CASE("a later wave reuses its siblings' full blocks, which is no prefix-cache hit") {
  Rig rig({.steps_in_flight = GENERATE(1, 2), .max_num_seqs = 2});
  const Client& client = rig.submit(request_for(letters(20), 2, 4));
  rig.run();
  CHECK(rig.step_sizes() == std::vector{20, 2, 4, 2});
  CHECK(client.record->cached_tokens == 0);
  CHECK(client.record->shared_prompt_tokens == 20 + 16 + 20);
  CHECK(rig.value("vllm:prefix_cache_queries_total") == 20);
  CHECK(rig.value("vllm:prefix_cache_hits_total") == 0);
  rig.check_identities();
}

TEST_CASE("a repeated prompt is found in the cache, all but the block of its last token") {
  Rig rig({.steps_in_flight = GENERATE(1, 2)});
  const Client& first = rig.submit(request_for(letters(48), 2));
  rig.run();
  const Client& again = rig.submit(request_for(letters(48), 2));
  rig.run();
  Request salted = request_for(letters(48), 2);
  salted.cache_salt = "another tenant";
  const Client& stranger = rig.submit(salted);
  rig.run();

  CHECK(rig.step_sizes() == std::vector{48, 1, 16, 1, 48, 1});
  CHECK(again.record->cached_tokens == 32);
  CHECK(stranger.record->cached_tokens == 0);
  CHECK(again.choices[0].tokens == first.choices[0].tokens);
  CHECK(rig.value("vllm:prefix_cache_queries_total") == 3 * 48);
  CHECK(rig.value("vllm:prefix_cache_hits_total") == 32);
  CHECK(rig.value("troupe_kv_blocks", {{"state", "cached"}}) == 3 + 3);
  rig.check_identities();
}

TEST_CASE("a prompt is scored once, from its start, however much of it is cached") {
  Rig rig({.steps_in_flight = GENERATE(1, 2), .max_num_seqs = 2, .max_num_batched_tokens = 24});
  rig.submit(request_for(letters(40), 1));
  rig.run();
  const int max_tokens = GENERATE(0, 2);
  Request request = request_for(letters(40), max_tokens, 3);
  request.prompt_logprobs = 0;
  const Client& client = rig.submit(request);
  rig.run();

  for (const Client::Choice& choice : client.choices) {
    CHECK(std::ssize(choice.tokens) == max_tokens);
    CHECK(choice.finish_reason == FinishReason::length);
    REQUIRE(choice.prompt_logprobs->size() == 39);
    for (int i = 0; i < 39; ++i) {
      CHECK((*choice.prompt_logprobs)[i].chosen ==
            Candidate{letters(40)[i + 1], -static_cast<float>(i + 1)});
    }
  }
  CHECK(client.record->cached_tokens == 0);
  rig.check_identities();
}

TEST_CASE("a request is within its objectives only if every choice is") {
  Rig rig({.max_num_seqs = 1,
           .objectives = {.time_to_first_token = 50ms, .time_per_output_token = 50ms}});
  rig.submit(request_for(letters(5), 2));
  rig.run();
  CHECK(rig.value("troupe_requests_within_slo_total") == 1);
  rig.submit(request_for(letters(5), 2, 2));  // Its second choice waits for the slot.
  rig.run();
  rig.cancel(rig.submit(request_for(letters(5), 2)));
  rig.run();
  CHECK(rig.value("troupe_requests_within_slo_total") == 1);
  CHECK(rig.value("troupe_requests_total") == 3);
}

TEST_CASE("the legacy throughput gauges cover the last whole ten seconds") {
  Rig rig({});
  rig.submit(request_for(letters(30), 20));
  rig.run();
  CHECK(rig.value("vllm:avg_generation_throughput_toks_per_s") == 0);
  rig.pass_time(10s);
  CHECK(rig.value("vllm:avg_generation_throughput_toks_per_s") == 2);
  CHECK(rig.value("vllm:avg_prompt_throughput_toks_per_s") == 3);
  rig.pass_time(10s);
  CHECK(rig.value("vllm:avg_generation_throughput_toks_per_s") == 0);
}

}  // namespace
}  // namespace troupe::test
