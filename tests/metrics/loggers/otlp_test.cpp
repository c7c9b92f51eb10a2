// OpenTelemetry's variables, its samplers, and the count of what a collector does not take.
#include <map>

#include "metrics/loggers/logger_setup.hpp"
#include "metrics/loggers/otlp_settings.hpp"
#include "metrics/loggers/request_spans.hpp"
#include "metrics/loggers/trace_logger.hpp"
#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;
using Lines = std::vector<std::string>;
using test::contains;

OtlpSettings settings_under(std::map<std::string, std::string> environment,
                            const std::string& endpoint = "http://localhost:4318") {
  return read_otlp_settings(endpoint, [&](const std::string& name) { return environment[name]; });
}

bool is_traced(const TraceSampler& sampler, const std::string& traceparent) {
  return !request_spans({.traceparent = traceparent}, "model", sampler).empty();
}

std::string parent_ending_in(const std::string& digits, const std::string& flags) {
  return "00-f123456789abcdef" + digits + "-a1a2a3a4a5a6a7a8-" + flags;
}

/// Flushes requests of these numbers of choices. The collector rejects so many spans of each
/// message in turn, or for -1 refuses it. Returns the number of requests lost.
std::int64_t lost_requests(const std::vector<int>& choices, std::size_t max_message_spans,
                           const std::vector<int>& rejections) {
  std::size_t num_messages = 0;
  TraceLogger logger({.max_message_spans = max_message_spans}, [&](const std::string&) {
    const int num_rejected = rejections.at(num_messages++);
    if (num_rejected < 0) throw std::runtime_error("refused");
    return otlp::PartialSuccess{.rejected_spans = num_rejected};
  });
  for (const int count : choices) logger.on_request({.choices = std::vector<ChoiceRecord>(count)});
  std::int64_t num_lost = 0;
  try {
    logger.flush();
  } catch (const LostRecords& lost) {
    num_lost = lost.count();
  }
  CHECK(num_messages == rejections.size());
  return num_lost;
}

TEST_CASE("an endpoint's path is used as it is given, and one with none gets the usual one") {
  for (const std::string path : {"", "/"})
    CHECK(otlp_traces_url("http://localhost:4318" + path) == "http://localhost:4318/v1/traces");
  CHECK(otlp_traces_url("http://localhost?a=b") == "http://localhost/v1/traces?a=b");
  for (const std::string path : {"/v1/traces", "/v1/traces/", "/api/spans", "/in%2Fgest/?a=b"})
    CHECK(otlp_traces_url("https://localhost" + path) == "https://localhost" + path);
}

TEST_CASE("an endpoint that is not HTTP is refused") {
  CHECK_THROWS_WITH(otlp_traces_url("grpc://localhost:4317"), contains("not support grpc://"));
  CHECK_THROWS_WITH(otlp_traces_url("localhost:4318"), contains("http:// or https://"));
  CHECK_THROWS_WITH(otlp_traces_url("ftp://localhost"), contains("http:// or https://"));
}

TEST_CASE("OTLP headers are split, trimmed and unescaped") {
  CHECK(parse_otlp_headers("a=b%20c, d = e==,", "HEADERS") == Lines{"a: b c", "d: e=="});
}

TEST_CASE("a malformed OTLP header is blamed on its variable and its place, and is not shown") {
  const std::string bad = GENERATE("secret", "=secret", "a=secret%0Ac", "a=secret%00c");
  CHECK_THROWS_WITH(parse_otlp_headers("a=b," + bad, "HEADERS"),
                    contains("HEADERS must") && contains("entry 2") && !contains("secret"));
}

TEST_CASE("each sampler treats a new trace, a sampled caller and an unsampled one by its name") {
  const std::map<std::string, std::vector<bool>> expected{
      {"", {true, true, false}},
      {"always_on", {true, true, true}},
      {"ALWAYS_OFF", {false, false, false}},
      {"traceidratio", {false, false, false}},
      {"parentbased_always_on", {true, true, false}},
      {"parentbased_always_off", {false, true, false}},
      {"parentbased_traceidratio", {false, true, false}}};
  for (const auto& [name, decisions] : expected) {
    INFO(name);
    const OtlpSettings settings =
        settings_under({{"OTEL_TRACES_SAMPLER", name}, {"OTEL_TRACES_SAMPLER_ARG", "0"}});
    CHECK(settings.warnings.empty());
    const TraceSampler& sampler = settings.spans.sampler;
    CHECK(is_traced(sampler, "") == decisions[0]);
    CHECK(is_traced(sampler, parent_ending_in("0000000000000000", "01")) == decisions[1]);
    CHECK(is_traced(sampler, parent_ending_in("0000000000000000", "00")) == decisions[2]);
  }
}

TEST_CASE("a ratio keeps the traces whose last 64 bits are below that share of 2^64") {
  const TraceSampler quarter{.follows_caller = false, .ratio = 0.25};
  CHECK(is_traced(quarter, parent_ending_in("3fffffffffffffff", "00")));
  CHECK_FALSE(is_traced(quarter, parent_ending_in("4000000000000000", "01")));
  CHECK(is_traced({.follows_caller = false}, parent_ending_in("ffffffffffffffff", "00")));
}

TEST_CASE("a tracestate is dropped if it is malformed, or has no valid traceparent") {
  const auto state_of = [](const std::string& traceparent, const std::string& tracestate) {
    return request_spans({.traceparent = traceparent, .tracestate = tracestate}, "model")
        .at(0)
        .trace_state;
  };
  const std::string parent = parent_ending_in("0000000000000000", "01");
  CHECK(state_of(parent, ",a=b c,\t1x@y=2") == "a=b c,1x@y=2");
  CHECK(state_of("", "a=1").empty());
  for (const std::string bad : {"b", "b=", "=1", "B=1", "_b=1", "b=1=2", "b=\xff", "a=2"})
    CHECK(state_of(parent, "a=1," + bad).empty());
}

TEST_CASE("a value that cannot be used is named in a warning, and the default stands") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"OTEL_TRACES_SAMPLER", "xray"},
      {"OTEL_TRACES_SAMPLER_ARG", "1.5"},
      {"OTEL_TRACES_SAMPLER_ARG", "nan"},
      {"OTEL_TRACES_SAMPLER_ARG", "0.5x"},
      {"OTEL_SDK_DISABLED", "1"},
      {"OTEL_EXPORTER_OTLP_TIMEOUT", "-1"},
      {"OTEL_EXPORTER_OTLP_TIMEOUT", "5s"},
      {"OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "0"},
      {"OTEL_BSP_SCHEDULE_DELAY", "1e99"},
      {"OTEL_BSP_MAX_QUEUE_SIZE", "2048"},
      {"OTEL_RESOURCE_ATTRIBUTES", "nameless"},
      {"OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "grpc"},
      {"OTEL_EXPORTER_OTLP_COMPRESSION", "zstd"}};
  for (const auto& [name, value] : cases) {
    std::map<std::string, std::string> environment{{"OTEL_TRACES_SAMPLER", "traceidratio"}};
    environment[name] = value;
    const OtlpSettings settings = settings_under(environment);
    REQUIRE(settings.warnings.size() == 1);
    CHECK_THAT(settings.warnings[0], contains(name) && contains(value));
    CHECK_FALSE(settings.is_disabled);
    CHECK(settings.spans.sampler.ratio == 1);
    CHECK(settings.spans.max_message_spans == 512);
    CHECK(settings.collector.timeout == 10s);
    CHECK_FALSE(settings.export_interval);
  }
}

TEST_CASE("resource attributes are trimmed and unescaped, and OTEL_SERVICE_NAME wins") {
  const std::string list = " zone = a%2Cb ,service.name=listed,sum=1+1=2,";
  CHECK(settings_under({}).spans.resource == otlp::Resource{{"service.name", "troupe"}});
  CHECK(settings_under({{"OTEL_RESOURCE_ATTRIBUTES", list}}).spans.resource ==
        otlp::Resource{{"zone", "a,b"}, {"service.name", "listed"}, {"sum", "1+1=2"}});
  CHECK(settings_under({{"OTEL_RESOURCE_ATTRIBUTES", list}, {"OTEL_SERVICE_NAME", "named"}})
            .spans.resource.at("service.name") == "named");
}

TEST_CASE("the time-out is in milliseconds, that for traces comes first, and the batch's caps it") {
  std::map<std::string, std::string> environment{{"OTEL_EXPORTER_OTLP_TIMEOUT", "0"}};
  CHECK(settings_under(environment).collector.timeout > 24h);
  environment["OTEL_EXPORTER_OTLP_TRACES_TIMEOUT"] = "20000";
  CHECK(settings_under(environment).collector.timeout == 20s);
  environment["OTEL_BSP_EXPORT_TIMEOUT"] = "1500";
  CHECK(settings_under(environment).collector.timeout == 1500ms);
}

TEST_CASE("a certificate that cannot be read is refused by name, if the URL has a use for it") {
  const std::string name =
      "OTEL_EXPORTER_OTLP_"s + GENERATE("CERTIFICATE", "TRACES_CLIENT_CERTIFICATE", "CLIENT_KEY");
  const std::string path = GENERATE("/dev/null/absent", "/");
  CHECK_THROWS_WITH(settings_under({{name, path}}, "https://localhost"), contains(name));
  CHECK_NOTHROW(settings_under({{name, path}}, "http://localhost"));
}

TEST_CASE("a reply that is not the protocol's rejects nothing") {
  CHECK(otlp::decode_partial_success("\x0a\x06\x08\x03\x12\x02no").rejected_spans == 3);
  for (const std::string body : {"", "{}", "OK", "\x08\x03", "\x0a\x7f\x08", "\x0a\x02\x0a\x01"})
    CHECK(otlp::decode_partial_success(body).rejected_spans == 0);
}

TEST_CASE("each rejected span counts as a lost request, up to the number in its message") {
  CHECK(lost_requests({1, 1, 1}, 512, {0}) == 0);
  CHECK(lost_requests({1, 1, 1}, 512, {2}) == 2);
  CHECK(lost_requests({1, 1, 1}, 512, {6}) == 3);
}

TEST_CASE("a request whose spans fill several messages is lost once") {
  // Spans by request: aaa|aaa|abb|cc.
  const std::vector<int> choices{6, 1, 1};
  CHECK(lost_requests(choices, 3, {-1, -1, -1, -1}) == 3);
  CHECK(lost_requests(choices, 3, {-1, 0, -1, 0}) == 2);
  CHECK(lost_requests(choices, 3, {0, -1, 0, 0}) == 1);
  CHECK(lost_requests(choices, 3, {0, 0, -1, 0}) == 2);
  CHECK(lost_requests(choices, 3, {1, 1, 0, 1}) == 2);
}

}  // namespace
}  // namespace troupe
