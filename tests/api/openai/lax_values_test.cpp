// The expected values are those of pydantic 2's TypeAdapter for int, float and bool.
#include <boost/json/value.hpp>

#include "api/field.hpp"
#include "core/error.hpp"
#include "core/support/json.hpp"
#include "tests/support/catch.hpp"

namespace troupe {
namespace {

template <class T>
std::optional<T> unless_refused(const Field& field, std::optional<T> (Field::*read)() const) {
  try {
    return (field.*read)();
  } catch (const RequestError&) {
    return std::nullopt;
  }
}

TEST_CASE("numbers and booleans convert as in pydantic's lax mode") {
  struct Row {
    const char* json;
    std::optional<int> integer;
    std::optional<double> number;
    std::optional<bool> boolean;
  };
  constexpr auto no = std::nullopt;
  const std::vector<Row> rows{{R"("4")", 4, 4, no},
                              {R"("\n4 ")", 4, 4, no},
                              {R"("+4")", 4, 4, no},
                              {R"("-4")", -4, -4, no},
                              {R"("04")", 4, 4, no},
                              {R"("4.00")", 4, 4, no},
                              {R"("4.")", no, 4, no},
                              {R"("4.5")", no, 4.5, no},
                              {R"("+.5")", no, 0.5, no},
                              {R"("1e3")", no, 1000, no},
                              {R"("1_000")", 1000, 1000, no},
                              {R"("1__0")", no, no, no},
                              {R"("_1")", no, no, no},
                              {R"("1_")", no, no, no},
                              {R"("+-4")", no, no, no},
                              {R"("0x10")", no, no, no},
                              {R"("")", no, no, no},
                              {R"("0")", 0, 0, false},
                              {R"("1.0")", 1, 1, no},
                              {R"("TRUE")", no, no, true},
                              {R"("y")", no, no, true},
                              {R"("Off")", no, no, false},
                              {R"(" true")", no, no, no},
                              {"true", 1, 1, true},
                              {"false", 0, 0, false},
                              {"0", 0, 0, false},
                              {"1.0", 1, 1, true},
                              {"2", 2, 2, no},
                              {"0.5", no, 0.5, no},
                              {"[1]", no, no, no}};
  for (const Row& row : rows) {
    CAPTURE(row.json);
    const boost::json::value value = parse_json(row.json);
    CHECK(unless_refused(Field(value), &Field::integer) == row.integer);
    CHECK(unless_refused(Field(value), &Field::number) == row.number);
    CHECK(unless_refused(Field(value), &Field::boolean) == row.boolean);
  }
}

}  // namespace
}  // namespace troupe
