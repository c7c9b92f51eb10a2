#include "core/support/json_file.hpp"

#include <cmath>
#include <limits>

#include <boost/json/value.hpp>

#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

TEST_CASE("a checkpoint's file may have Python's numbers, and its strings stay as they are") {
  const boost::json::object file = parse_json_file(
      R"({"a": NaN, "b": [Infinity,-Infinity], "NaN": "\\", "c": "\" NaN \\ud800"})", "file");
  CHECK_FALSE(std::isfinite(file.at("a").as_double()));
  CHECK(file.at("b").at(0).as_double() == std::numeric_limits<double>::infinity());
  CHECK(file.at("b").at(1).as_double() == -std::numeric_limits<double>::infinity());
  CHECK(file.at("NaN").as_string() == "\\");
  CHECK(file.at("c").as_string() == R"(" NaN \ud800)");
}

TEST_CASE("a checkpoint's file may have half of a surrogate pair, or a key twice") {
  const boost::json::object file =
      parse_json_file(R"({"a": 1, "a": "\ud83c\ud83c\udfad\udfadx\ud83c"})", "file");
  CHECK(file.at("a").as_string() == "\uFFFD🎭\uFFFDx\uFFFD");
}

TEST_CASE("what Python refuses in a checkpoint's file is refused with its line") {
  const std::string value =
      GENERATE("nan", "-NaN", "1NaN", "NaN1", "+Infinity", "Inf", "[1,]", R"("\ud8")", "\"\\");
  CAPTURE(value);
  CHECK_THROWS_WITH(parse_json_file("{\"a\": NaN,\n\"b\": " + value + "}", "file"),
                    contains("file is not valid JSON") && contains("line 2"));
}

}  // namespace
}  // namespace troupe::test
