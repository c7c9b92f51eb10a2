#include <boost/json/value.hpp>

#include "core/support/json.hpp"
#include "metrics/loggers/console_logger.hpp"
#include "metrics/loggers/json_lines_logger.hpp"
#include "metrics/loggers/request_spans.hpp"
#include "metrics/loggers/traceparent.hpp"
#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;
using Lines = std::vector<std::string>;
using test::contains;

const TimePoint zero;
const std::string trace = "000102030405060708090a0b0c0d0e0f";
const std::string caller = "a1a2a3a4a5a6a7a8";

struct Console {
  void flush_at(Duration time) {
    now = zero + time;
    logger.flush();
  }

  TimePoint now;
  Lines lines;
  ConsoleLogger logger{[this] { return now; },
                       [this](const std::string& line) { lines.push_back(line); }};
};

struct KeptLines final : LineOutput {
  void write(std::string_view line) override { lines.emplace_back(line); }
  void maintain() override {}

  Lines lines;
};

/// Preempted twice, and failed during the second time.
RequestRecord failed_request(const std::string& traceparent) {
  const Timeline timeline{.arrival = zero,
                          .scheduled = zero + 1ms,
                          .first_token = zero + 4ms,
                          .finished = zero + 9ms,
                          .stalls = {{zero + 2ms, zero + 3ms}, {zero + 5ms, zero + 9ms}}};
  return {.id = "a",
          .traceparent = traceparent,
          .arrival_time = otlp::Time(1000s),
          .outcome = FinishReason::error,
          .error = "the worker died",
          .timeline = timeline,
          .choices = {{.finish_reason = FinishReason::error, .timeline = timeline}}};
}

TEST_CASE_METHOD(Console, "the console sums up ten busy seconds") {
  logger.on_step({.time = zero, .gauges = {.requests_in_flight = 2}});
  logger.on_step(
      {.time = zero + 5s,
       .gauges = {.requests_in_flight = 2,
                  .running = 3,
                  .waiting = 2,
                  .preempted = 1,
                  .kv = {.used = 6, .cached = 1, .free = 1}},
       .work = StepWork{.prefill_tokens = 200, .decode_tokens = 3, .recomputed_tokens = 35},
       .output_tokens = 50,
       .prefix_query_tokens = 80,
       .prefix_hit_tokens = 16,
       .num_preemptions = 4});
  flush_at(9s);
  CHECK(lines.empty());
  flush_at(10s);
  CHECK(lines == Lines{"busy: tokens/s 20.0 prompt, 5.0 generated, 3.5 recomputed; choices 3 "
                       "running, 2 waiting, 1 preempted; 4 preemption(s); KV use 75.0%; prefix hit "
                       "rate 20.0%"});
}

TEST_CASE_METHOD(Console, "the console keeps writing during one long step") {
  logger.on_step({.time = zero, .gauges = {.requests_in_flight = 1}, .output_tokens = 10});
  for (auto time = 0s; time <= 35s; ++time) flush_at(time);
  REQUIRE(lines.size() == 3);
  CHECK_THAT(lines[2], contains("0.0 generated"));
}

TEST_CASE_METHOD(Console, "the console writes one line as it comes to rest, and none after") {
  logger.on_step({.time = zero + 20s, .gauges = {.requests_in_flight = 1}});
  logger.on_step({.time = zero + 22s, .output_tokens = 30});
  flush_at(22500ms);
  CHECK(lines.empty());
  flush_at(23s);
  logger.on_step({.time = zero + 24s});
  flush_at(100s);
  REQUIRE(lines.size() == 1);
  CHECK_THAT(lines[0], contains("idle: tokens/s 0.0 prompt, 15.0 generated"));
}

TEST_CASE_METHOD(Console, "the console names the waste, the largest causes and the tenants") {
  logger.on_step({.time = zero,
                  .gauges = {.requests_in_flight = 1, .waiting_since = zero + 2500ms},
                  .settled_work = {{10, 60, 30, 0, 0}},
                  .tenants = {{.tenant = "a", .bill = {1s}}, {.tenant = "b", .bill = {3s}}}});
  logger.on_request({.choices = {{.breakdown = {{1s, 10s, 0s, 0s, 4s, 5s}}}}});
  for (const RejectReason reason : {RejectReason::overloaded, RejectReason::invalid})
    logger.on_rejected_request({reason});
  flush_at(10s);
  CHECK_THAT(lines.at(0), contains("; oldest wait 7.5 s; 1 request(s) refused; wasted work: 60.0% "
                                   "abandoned, 30.0% recomputed; time: 50.0% waiting_for_slot, "
                                   "25.0% others_prefill, 20.0% own; device: 75.0% b, 25.0% a"));
}

TEST_CASE("a step's line gives what it settled, and what each tenant used") {
  const auto output = std::make_shared<KeptLines>();
  JsonLinesLogger(output).on_step({.time = zero + 3s,
                                   .gauges = {.waiting_since = zero + 1s},
                                   .settled_work = {{5, 4, 3, 2, 1}},
                                   .tenants = {{"a", 7, 8, {1500us, 0.25}}},
                                   .late_work = {{0, 0, 0, 2, 0}}});
  const auto line = parse_json(output->lines.at(0));
  CHECK(line.at("gauges").at("oldest_waiting_ms") == 2000.0);
  CHECK(to_json_text(line.at("work_tokens")) ==
        R"({"delivered":5,"abandoned":4,"recomputed":3,"discarded":2,"draft_rejected":1})");
  CHECK(line.at("tenants") == parse_json(R"([{"tenant": "a", "prompt_tokens": 7, "output_tokens": 8,
                                              "device_time_ms": 1.5, "kv_block_seconds": 0.25}])"));
  CHECK(line.at("late").at("work_tokens").at("discarded") == 2);
}

TEST_CASE("a step's line gives its work and its samples in milliseconds") {
  const auto output = std::make_shared<KeptLines>();
  JsonLinesLogger(output).on_step(
      {.work = StepWork{1, 2, 3, 1500us},
       .samples = {.arrival_to_first_token = {2s}, .itl = {250us, 0us}}});
  CHECK_THAT(output->lines.at(0), contains(R"({"version":1,"type":"step","time":)"));
  CHECK_THAT(output->lines[0], contains(R"("work":{"duration_ms":1.5,"prefill_tokens":1,)"
                                        R"("decode_tokens":2,"recomputed_tokens":3})"));
  CHECK_THAT(output->lines[0], contains(R"("arrival_to_first_token_ms":[2000.0],)"
                                        R"("itl_ms":[0.25,0.0],"preempted_time_ms":[])"));
}

TEST_CASE("a request's line is one line of valid JSON, whatever its id and its error hold") {
  const auto output = std::make_shared<KeptLines>();
  RequestRecord record = failed_request("");
  record.id = "a\n\"\xFFé";
  record.error = "\xC3";
  JsonLinesLogger(output).on_request(record);
  const std::string& line = output->lines.at(0);
  CHECK(line.find('\n') == line.size() - 1);
  CHECK(parse_json(line).at("id").as_string() == "a\n\"\uFFFDé");
  CHECK(parse_json(line).at("error").as_string() == "\uFFFD");
  CHECK_THAT(line, contains(R"("time":1000.009,)"));
}

TEST_CASE("the start line is valid JSON, whatever the model's name holds") {
  const auto output = std::make_shared<KeptLines>();
  JsonLinesLogger(output).on_start({.model_name = "m\xFF"});
  CHECK(parse_json(output->lines.at(0)).at("config").at("model_name").as_string() == "m\uFFFD");
}

TEST_CASE("a traceparent gives the caller's ids as bytes") {
  const Lines headers{"00-" + trace + "-" + caller + "-01",
                      "01-" + trace + "-" + caller + "-03-later"};
  for (const std::string& header : headers) {
    const TraceParent parent = parse_traceparent(header).value();
    CHECK(parent.trace_id == std::string{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15});
    CHECK(parent.span_id == "\xa1\xa2\xa3\xa4\xa5\xa6\xa7\xa8");
    CHECK(parent.is_sampled);
  }
}

TEST_CASE("a malformed traceparent starts a trace of its own") {
  const Lines headers{"",
                      "00-" + trace,
                      "ff-" + trace + "-" + caller + "-01",
                      "00-" + trace + "-" + caller + "-01-more",
                      "00-" + trace + "-A1A2A3A4A5A6A7A8-01",
                      "00-" + trace + "-0000000000000000-01",
                      "00-" + std::string(32, '0') + "-" + caller + "-01"};
  for (const std::string& header : headers) {
    const otlp::Span span = request_spans(failed_request(header), "model").at(0);
    CHECK(span.parent_id.empty());
    CHECK(span.trace_id.size() == 16);
  }
}

TEST_CASE("a request whose caller does not sample its trace has no spans") {
  CHECK(request_spans(failed_request("00-" + trace + "-" + caller + "-00"), "model").empty());
}

TEST_CASE("a choice that fails while preempted has an error and no last resumption") {
  const otlp::Span choice = request_spans(failed_request(""), "model").at(1);
  Lines events;
  for (const otlp::Event& event : choice.events) {
    const auto since_arrival = (event.time - otlp::Time(1000s)) / 1ms;
    events.push_back(std::string(event.name) + " " + std::to_string(since_arrival));
  }
  CHECK(events == Lines{"scheduled 1", "preempted 2", "resumed 3", "first_token 4", "preempted 5"});
  CHECK(choice.error == "the worker died");
}

}  // namespace
}  // namespace troupe
