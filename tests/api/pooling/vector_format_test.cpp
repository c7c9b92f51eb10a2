#include "api/pooling/vector_format.hpp"

#include <vector>

#include <boost/json/value.hpp>

#include "api/pooling/vector_parsing.hpp"
#include "core/support/json.hpp"
#include "tests/support/catch.hpp"
#include "tests/text/tokenizer_fixtures.hpp"

namespace troupe::pooling {
namespace {

std::string big_endian_bytes(const std::string& type, const std::vector<float>& values) {
  const boost::json::value body{{"input", "a"}, {"embed_dtype", type}, {"endianness", "big"}};
  const Tokenizer tokenizer = test::load_tokenizer("bert");
  return to_bytes(
      values,
      parse_vector_request(Field(body), PoolingTask::embed, "", {tokenizer, {}, {}, {}}).format);
}

TEST_CASE("a narrow type rounds to the nearest even, down to its least and up to its greatest") {
  using std::string_literals::operator""s;
  // One, two ties, the least subnormal, half of that, minus zero, and too much.
  CHECK(big_endian_bytes("fp8_e4m3", {1, 1.0625F, 1.1875F, 0x1p-9F, 0x1p-10F, -0.0F, 1e3F}) ==
        "\x38\x38\x3A\x01\x00\x80\x7E"s);
  CHECK(big_endian_bytes("fp8_e5m2", {1, 1.125F, 1.875F, 0x1p-16F, 0x1p-17F, -0.0F, -1e9F}) ==
        "\x3C\x3C\x40\x01\x00\x80\xFB"s);
  CHECK(big_endian_bytes("float16", {1, 0x1p-24F, 1e9F}) == "\x3C\x00\x00\x01\x7B\xFF"s);
  CHECK(big_endian_bytes("bfloat16", {-2, 1 + 0x1p-8F, 1 + 0x3p-8F}) ==
        "\xC0\x00\x3F\x80\x3F\x82"s);
}

TEST_CASE("a float is written with no more digits than it has") {
  const std::vector<float> values{0.1F, -1e-7F, 3};
  CHECK(to_json_text(to_numbers(values)) == "[0.1,-1e-07,3.0]");
}

}  // namespace
}  // namespace troupe::pooling
