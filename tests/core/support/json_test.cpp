#include "core/support/json.hpp"

#include <limits>

#include <boost/json/value.hpp>

#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using test::contains;

TEST_CASE("JSON is written as Python's json module would, without spaces") {
  const std::string text =
      R"({"a":[0.25,3.0,-7,1e-07,null,true],"quo\"te\n":"tab\té\\\u0001","":{}})";
  CHECK(to_json_text(parse_json(text)) == text);
  CHECK(to_json_text(std::numeric_limits<double>::infinity()) == "null");
}

TEST_CASE("a number is read as the nearest double") {
  CHECK(parse_json("0.9999999999999999") == 0.9999999999999999);
  CHECK(parse_json("[-1e-30, 1.7976931348623157e308, 5e-324]") ==
        boost::json::array{-1e-30, 1.7976931348623157e308, 5e-324});
  CHECK(parse_json("-1e999") == -std::numeric_limits<double>::infinity());
  CHECK(parse_json("1e-999") == 0.0);
  for (int divisor = 3; divisor < 1000; ++divisor)
    REQUIRE(parse_json(to_json_text(1.0 / divisor)) == 1.0 / divisor);
}

TEST_CASE("a fault in JSON is placed by line and column") {
  CHECK_THROWS_WITH(parse_json("{\n  \"a\": ?}"), contains("line 2, column 8"));
  CHECK_THROWS_WITH(parse_json("{} x"), contains("line 1, column 4"));
  CHECK_THROWS_WITH(parse_json("[[[1]]]", 2), contains("limit of 2"));
  CHECK_THROWS_AS(parse_json(""), JsonError);
  CHECK(parse_json("\xEF\xBB\xBF[1]").as_array().size() == 1);
}

TEST_CASE("an object that is written in parts is the whole one, whatever its strings hold") {
  JsonObjectWriter writer;
  writer.add_array("none", 0, {});
  writer.add_members({});
  writer.add_members({{"model", "a[{"}, {"empty", boost::json::object()}});
  writer.add_array("choices", 2,
                   [](std::size_t index) { return boost::json::object{{"i", index}}; });
  writer.add_members({{"last", 0.5}});
  const std::string text = std::move(writer).finish();
  CHECK(text == R"({"none":[],"model":"a[{","empty":{},"choices":[{"i":0},{"i":1}],"last":0.5})");
  CHECK(JsonObjectWriter().finish() == "{}");
}

TEST_CASE("quoted text stays on one line and is cut between characters") {
  CHECK(quote("a\r\n\x1b[2J") == R"("a\r\n\u001b[2J")");
  CHECK(quote(std::string(199, 'a') + "é") == '"' + std::string(199, 'a') + "\"...");
}

}  // namespace
}  // namespace troupe
