#include "core/support/percent_decode.hpp"

#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

TEST_CASE("escapes are read as urllib.parse.unquote reads them") {
  CHECK(percent_decode("a%20b%c3%A9+") == "a bé+");
  CHECK(percent_decode("%2541") == "%41");
  CHECK(percent_decode("%%4g%-1%4") == "%%4g%-1%4");
}

}  // namespace
}  // namespace troupe::test
