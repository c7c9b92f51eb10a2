#include "tools/batch/line.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/json/value.hpp>
#include <fmt/format.h>

#include "api/field.hpp"
#include "core/support/json.hpp"

namespace troupe::batch {
namespace {

namespace json = boost::json;

/// Only those that ask the model something: a file of requests is not to control the engine.
constexpr auto batch_routes = std::to_array<std::string_view>(
    {"/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/messages", "/v1/embeddings",
     "/v2/embed", "/score", "/v1/score", "/rerank", "/v1/rerank", "/v2/rerank", "/classify",
     "/pooling", "/generative_scoring"});

bool holds_infinity(const json::value& value) {
  if (value.is_array()) return std::ranges::any_of(value.get_array(), holds_infinity);
  if (!value.is_object()) return value.is_double() && !std::isfinite(value.get_double());
  return std::ranges::any_of(value.get_object(),
                             [](const auto& member) { return holds_infinity(member.value()); });
}

void read_request(const json::value& value, Line& line) {
  if (!value.is_object())
    throw RequestError("", "a line must be a JSON object, with custom_id, url and body");
  const Field fields(value);
  const Field custom_id = fields["custom_id"].required();
  if (!custom_id.json().is_string() && !custom_id.json().is_number()) custom_id.expect("a string");
  line.custom_id = to_json_text(custom_id.json());
  if (!boost::iequals(fields["method"].string().value_or("POST"), "POST"))
    fields["method"].expect(R"("POST")");
  line.url = *fields["url"].required().string();
  if (std::ranges::count(batch_routes, line.url) == 0)
    fields["url"].expect(fmt::format("one of {}", fmt::join(batch_routes, ", ")));
  const Field body = fields["body"].required();
  if (body["stream"].boolean().value_or(false)) body["stream"].fail("must be false in a batch");
  if (const Field format = body["encoding_format"];
      format.string().value_or("").starts_with("bytes")) {
    format.expect(R"("float" or "base64" in a batch)");
  }
  // Written out again, it would become null, and so a field's default.
  if (holds_infinity(body.json())) body.fail("holds a number that is too large");
  line.body = to_json_text(body.json());
}

}  // namespace

Line parse_line(std::string_view text, int max_nesting) {
  Line line;
  try {
    read_request(parse_json(text, max_nesting + 1, "--max-nesting"), line);
  } catch (const JsonError& error) {
    // The parser counts lines from this one.
    const auto cause = boost::replace_first_copy(std::string(error.what()), "line 1, ", "");
    line.fault.emplace("", "a request must be JSON on one line: " + cause);
  } catch (const RequestError& error) {
    line.fault = error;
  }
  return line;
}

std::string answer_line(std::string_view id, std::string_view custom_id, int status,
                        std::string_view reply) {
  return fmt::format(
      R"({}"custom_id":{},"response":{{"status_code":{},"request_id":"{}","body":{}}},"error":{}}})",
      answer_start(id), custom_id, status, id, status == 200 ? reply : "null",
      status == 200 ? "null" : reply);
}

std::string answer_start(std::string_view id) {
  return fmt::format(R"({{"id":"{}",)", id);
}

bool is_success(std::string_view answer) {
  return answer.ends_with(R"(,"error":null})");
}

}  // namespace troupe::batch
