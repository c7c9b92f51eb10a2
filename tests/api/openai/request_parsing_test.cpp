#include "api/openai/request_parsing.hpp"

#include <boost/json/value.hpp>

#include "core/support/json.hpp"
#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using Kind = StructuredOutput::Kind;

Request request_with(const std::string& fields) {
  const auto body =
      parse_json(R"({"messages": [{"role": "user", "content": "Hi"}], )" + fields + "}");
  return parse_generation_request(Endpoint::chat, Field(body), "", {}, {}).request;
}

TEST_CASE("a schema keeps the order of its keys, by whichever field it comes") {
  const std::string schema = R"({"properties":{"z":{"minimum":0.5},"a":{}},"type":"object"})";
  for (const std::string& fields :
       {R"("response_format": {"type": "json_schema", "json_schema": {"schema": )" + schema + "}}",
        R"("structured_outputs": {"json": )" + schema + "}",
        R"("structured_outputs": {"json": )" + quote(schema) + "}",
        R"("guided_json": )" + schema}) {
    const StructuredOutput output = request_with(fields).structured_output.value();
    CHECK(output.kind == Kind::json_schema);
    CHECK(output.source == schema);
  }
}

TEST_CASE("a constraint field that is empty or false asks for nothing") {
  for (const char* fields :
       {R"("guided_json": {})", R"("guided_json": "")", R"("guided_regex": "")",
        R"("guided_choice": [])", R"("structured_outputs": false)"}) {
    CHECK_FALSE(request_with(fields).structured_output);
  }
}

TEST_CASE("a value that means no limit, or off, asks for nothing") {
  CHECK_FALSE(request_with(R"("seed": -1)").seed);
  CHECK(request_with(R"("seed": -2)").seed == -2);
  CHECK_NOTHROW(request_with(R"("thinking_token_budget": -1, "use_beam_search": "false")"));
  CHECK(request_with(R"("thinking_token_budget": 0)").thinking_token_budget == 0);
  CHECK_THROWS_WITH(request_with(R"("use_beam_search": 1)"), test::contains("not supported"));
}

TEST_CASE("the other constraints and the priority reach the request") {
  CHECK_FALSE(request_with(R"("response_format": {"type": "text"})").structured_output);
  CHECK(request_with(R"("response_format": {"type": "json_object"})").structured_output->source ==
        R"({"type":"object"})");
  const auto regex = request_with(R"("structured_outputs": {"regex": "a+"})").structured_output;
  CHECK(regex->kind == Kind::regex);
  CHECK(regex->source == "a+");
  CHECK(regex->field == "structured_outputs.regex");
  CHECK(request_with(R"("guided_choice": ["a", "b"])").structured_output->choices ==
        std::vector<std::string>{"a", "b"});
  CHECK(request_with(R"("priority": -3)").priority == -3);
}

}  // namespace
}  // namespace troupe
