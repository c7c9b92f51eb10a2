#include "metrics/exposition.hpp"

#include "metrics/registry.hpp"
#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using test::contains;

TEST_CASE("buckets are cumulative, include their bound, and spell it as Python does") {
  Registry registry("m", 100);
  for (const double seconds : {0.07, 1.0, 5000.0})
    registry.writer().observe(Metric::step_time, seconds);
  const std::string text = Exposition().text_of(registry.snapshot(true));
  const std::string bucket = R"(troupe_step_seconds_bucket{engine="0",model_name="m",le=)";
  CHECK_THAT(text, contains(bucket + "\"0.05\"} 0\n" + bucket + "\"0.07\"} 1\n"));
  CHECK_THAT(text, contains(bucket + "\"0.7\"} 1\n" + bucket + "\"1.0\"} 2\n"));
  CHECK_THAT(text, contains(bucket + "\"1000.0\"} 2\n" + bucket + "\"+Inf\"} 3\n"));
  CHECK_THAT(text, contains("# TYPE troupe_step_seconds histogram\n"));
}

TEST_CASE("a model's name stays text, even one that looks like a bound") {
  const std::string text = Exposition().text_of(Registry("a\n,le=\"1\"\\,le=", 100).snapshot(true));
  CHECK_THAT(
      text,
      contains(
          R"(troupe_step_seconds_bucket{engine="0",model_name="a\n,le=\"1\"\\,le=",le="1.0"} 0)"));
}

TEST_CASE("a later scrape shows what has changed and what has not") {
  Registry registry("m", 100);
  Exposition exposition;
  const std::string before = exposition.text_of(registry.snapshot(true));
  registry.writer().observe(Metric::step_time, 0);  // Moves the counts, but not the sum.
  registry.writer().add(Metric::http_requests, 1, {"GET", "2xx", "/health"});
  const std::string after = exposition.text_of(registry.snapshot(true));
  CHECK(after != before);
  CHECK(after == Exposition().text_of(registry.snapshot(true)));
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

}  // namespace
}  // namespace troupe
