#include "metrics/exposition.hpp"

#include "core/error.hpp"
#include "metrics/exemplar.hpp"
#include "metrics/registry.hpp"
#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;
using test::contains;

const std::string some_trace = "000102030405060708090a0b0c0d0e0f";
const std::string sampled_parent = "00-" + some_trace + "-a1a2a3a4a5a6a7a8-01";

Labels id_label(const RequestName& request) {
  return {{"request_id", request.id}};
}

TEST_CASE("buckets are cumulative, include their bound, and spell it as Python does") {
  Registry registry("m", 100);
  for (const double seconds : {0.07, 1.0, 5000.0})
    registry.writer().observe(Metric::step_time, seconds);
  const std::string text = metrics_text(registry.snapshot(true));
  const std::string bucket = R"(troupe_step_seconds_bucket{engine="0",model_name="m",le=)";
  CHECK_THAT(text, contains(bucket + "\"0.05\"} 0\n" + bucket + "\"0.07\"} 1\n"));
  CHECK_THAT(text, contains(bucket + "\"0.7\"} 1\n" + bucket + "\"1.0\"} 2\n"));
  CHECK_THAT(text, contains(bucket + "\"1000.0\"} 2\n" + bucket + "\"+Inf\"} 3\n"));
  CHECK_THAT(text, contains("# TYPE troupe_step_seconds histogram\n"));
}

TEST_CASE("a model's name stays text, even one that looks like a bound") {
  const std::string text = metrics_text(Registry("a\n,le=\"1\"\\,le=", 100).snapshot(true));
  CHECK_THAT(
      text,
      contains(
          R"(troupe_step_seconds_bucket{engine="0",model_name="a\n,le=\"1\"\\,le=",le="1.0"} 0)"));
}

TEST_CASE("the output of all of a request's choices has a finite bucket beyond the context") {
  Registry registry("m", 8192, 1);
  registry.writer().observe(Metric::request_output_tokens, 16 * 500);
  const auto buckets = registry.snapshot(false).total("troupe_request_output_tokens").buckets;
  CHECK(std::ranges::find(buckets, 1U, &Bucket::count)->upper_bound == 10'000);
}

TEST_CASE("token buckets run 1, 2, 5 up to the context") {
  CHECK(bucket_bounds(Buckets::tokens, 200) == std::vector<double>{1, 2, 5, 10, 20, 50, 100, 200});
  CHECK(bucket_bounds(Buckets::tokens, 8192).back() == 5000);
}

TEST_CASE("a former name shows the same value, unless former names are off") {
  Registry registry("m", 100);
  registry.writer().set(Metric::kv_usage, 0.25);
  CHECK(registry.snapshot(true).total("vllm:gpu_cache_usage_perc").value == 0.25);
  CHECK_THROWS_AS(registry.snapshot(false).total("vllm:gpu_cache_usage_perc"), std::out_of_range);
  CHECK_THROWS_AS(registry.snapshot(false).total("vllm:avg_prompt_throughput_toks_per_s"),
                  std::out_of_range);
}

TEST_CASE("OpenMetrics names a counter without its suffix, and says where it ends") {
  Registry registry("m", 100);
  registry.writer().add(Metric::preemptions, 100'000);
  const std::string text = metrics_text(registry.snapshot(true), TextFormat::open_metrics);
  CHECK_THAT(text, contains("# TYPE vllm:num_preemptions counter\n"
                            R"(vllm:num_preemptions_total{engine="0",model_name="m"} 100000)"
                            "\n"));
  CHECK_THAT(text, contains("# TYPE vllm:iteration_tokens_total histogram\n"));
  CHECK(text.ends_with("\n# EOF\n"));
}

TEST_CASE("a summary has a count and a sum, and no buckets") {
  Registry registry("m", 100);
  for (const double bytes : {10, 32})
    registry.writer().observe(Metric::http_request_size, bytes, {"/a"});
  CHECK_THAT(metrics_text(registry.snapshot(true)),
             contains("# TYPE http_request_size_bytes summary\n"
                      "http_request_size_bytes_count{handler=\"/a\"} 2\n"
                      "http_request_size_bytes_sum{handler=\"/a\"} 42\n"));
}

TEST_CASE("a bucket's exemplar is its latest sample, and only OpenMetrics shows it") {
  Registry registry("m", 100);
  const auto origin = [](const char* id) {
    return std::make_shared<SampleOrigin>(SampleOrigin{{id}, 1000.5});
  };
  registry.writer().observe(Metric::inter_token_latency, 0.6, {}, origin("early"));
  const std::vector<Duration> gaps{5ms, 5ms, 625ms, 5ms};
  registry.writer().observe_all(Metric::inter_token_latency, gaps, origin("late"));
  const MetricsSnapshot snapshot = registry.snapshot(false, id_label);
  const std::string text = metrics_text(snapshot, TextFormat::open_metrics);
  CHECK_THAT(text, contains("le=\"0.01\"} 3\n"));
  CHECK_THAT(text, contains("le=\"0.75\"} 5 # {request_id=\"late\"} 0.625 1000.5\n"));
  CHECK(snapshot.total("vllm:inter_token_latency_seconds").value == Approx(1.24));
  CHECK_THAT(metrics_text(snapshot), !contains("request_id"));
}

TEST_CASE("an exemplar's id is percent-encoded, and is left out if it does not fit") {
  CHECK(exemplar_labels({std::string("a\"\n\\\0é-", 8)}, {}) ==
        Labels{{"request_id", "a%22%0A%5C%00%C3%A9-"}});
  // Of 128 characters, "request_id" takes 10, and "trace_id" with its value 40.
  CHECK(exemplar_labels({std::string(118, 'a')}, {}).size() == 1);
  CHECK(exemplar_labels({std::string(119, 'a')}, {}).empty());
  CHECK(exemplar_labels({std::string(78, 'a'), "", sampled_parent}, {}).size() == 2);
  CHECK(exemplar_labels({std::string(79, 'a'), "", sampled_parent}, {}) ==
        Labels{{"trace_id", some_trace}});
}

TEST_CASE("an exemplar names no trace that nobody keeps") {
  const Labels id_alone{{"request_id", "a"}};
  CHECK(exemplar_labels({"a", "", sampled_parent.substr(0, 54) + "0"}, TraceSampler{}) == id_alone);
  CHECK(exemplar_labels({"a"}, TraceSampler{.ratio = 0}) == id_alone);
  CHECK(exemplar_labels({"a"}, TraceSampler{}).at(0).first == "trace_id");
}

TEST_CASE("custom buckets replace those of their set, and no others") {
  const Registry registry("m", 100, 1,
                          {parse_custom_buckets(R"({"request_latency": [0.00001, 3]})")});
  const MetricsSnapshot snapshot = registry.snapshot(false);
  CHECK(snapshot.total("vllm:request_queue_time_seconds").buckets.size() == 3);
  CHECK(snapshot.total("vllm:time_to_first_token_seconds").buckets.size() == 23);
  CHECK_THAT(metrics_text(snapshot), contains("le=\"1e-05\"} 0\n"));
}

TEST_CASE("bad custom buckets are refused, with the cause") {
  const auto [text, cause] = GENERATE(table<const char*, const char*>(
      {{"{", "not valid JSON"},
       {"[1]", "must be a JSON object"},
       {R"({"latency": [1]})", "\"latency\", which is none of request_latency, "},
       {R"({"request_tokens": []})", "at least one bound for request_tokens"},
       {R"({"request_tokens": [0]})", "above 0 for request_tokens, got 0"},
       {R"({"request_tokens": [true]})", "got true"},
       {R"({"request_tokens": [2, 2]})", "but 2 follows 2"}}));
  CHECK_THROWS_AS(parse_custom_buckets(text), SetupError);
  CHECK_THROWS_WITH(parse_custom_buckets(text), contains(cause));
}

}  // namespace
}  // namespace troupe
