#include "core/support/utf8.hpp"

#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

TEST_CASE("valid text is left alone, up to the edges of each length") {
  const std::string text = "\x7F\u0080\u07FF\u0800\uD7FF\uE000\uFFFF\U00010000\U0010FFFF";
  CHECK(to_valid_utf8(text) == text);
  CHECK(valid_utf8_prefix(text) == text.size());
  CHECK(count_characters(text) == 9);
  CHECK(last_character(text).code_point == 0x10FFFF);
}

TEST_CASE("invalid bytes are replaced as Python replaces them") {
  const auto [bytes, count] = GENERATE(table<std::string, std::size_t>({
      {"\x80", 1},
      {"\xF0\x9F\x8E", 1},      // Cut short.
      {"\xE2\x82\xE2\x82", 2},  // Cut short twice.
      {"\xC0\x80", 2},          // Overlong, as are the next two.
      {"\xE0\x9F\xBF", 3},
      {"\xF0\x8F\xBF\xBF", 4},
      {"\xED\xA0\x80", 3},      // A surrogate.
      {"\xF4\x90\x80\x80", 4},  // Past U+10FFFF.
      {"\xF5\xFF", 2},
  }));
  std::string replaced;
  for (std::size_t i = 0; i < count; ++i) replaced += "\uFFFD";
  CHECK(to_valid_utf8(bytes) == replaced);
  CHECK(to_valid_utf8("é" + bytes + "z") == "é" + replaced + "z");
  CHECK(count_characters(bytes) == count);
  CHECK(valid_utf8_prefix("é" + bytes) == 2);
}

TEST_CASE("characters are written, taken and cut whole") {
  const std::string text = to_utf8(U'a') + to_utf8(0xE9) + to_utf8(0x20AC) + to_utf8(0x1F3AD);
  CHECK(text == "aé€🎭");
  CHECK(first_bytes(text, 5) == "aé");
  CHECK(first_bytes(text, 6) == "aé€");
  CHECK(first_bytes(text, 10) == text);
  CHECK(count_character_starts(text.substr(0, 4)) == 3);
  CHECK(count_character_starts(text.substr(4)) == 1);
  std::string_view rest = first_bytes(text, 3).substr(1);
  CHECK(take_character(rest) == 0xE9);
  CHECK(rest.empty());
}

}  // namespace
}  // namespace troupe::test
