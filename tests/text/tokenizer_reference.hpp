// Compares a tokenizer with the results that tests/fixtures/tokenizers/make.py has recorded.
#pragma once

#include <string>
#include <vector>

#include <boost/json/value.hpp>

#include "core/support/json.hpp"
#include "tests/support/catch.hpp"
#include "tests/text/tokenizer_fixtures.hpp"

namespace troupe::test {

using Tokens = std::vector<TokenId>;

inline constexpr EncodeOptions bare{.add_special_tokens = false};

inline boost::json::value load_json(const std::string& name) {
  return parse_json(read_tokenizer_fixture(name));
}

inline Tokens to_tokens(const boost::json::value& list) {
  Tokens tokens;
  for (const auto& id : list.as_array()) tokens.push_back(static_cast<TokenId>(id.as_int64()));
  return tokens;
}

/// The fixtures leave out a decoding that equals the one before it.
inline void check_decoding(const Tokenizer& tokenizer, const boost::json::object& expected,
                           std::string text) {
  Tokens tokens = to_tokens(expected.at("ids"));
  if (expected.contains("decoded")) text = expected.at("decoded").as_string();
  CHECK(tokenizer.decode(tokens) == text);
  if (expected.contains("skipped")) text = expected.at("skipped").as_string();
  std::erase_if(tokens, [&](TokenId token) { return tokenizer.is_special(token); });
  CHECK(tokenizer.decode(tokens) == text);
}

inline void check_against_reference(const Tokenizer& tokenizer, const std::string& name) {
  const boost::json::array texts = load_json("texts").as_array();
  const boost::json::value expected = load_json(name + ".expected");
  CAPTURE(name);

  CHECK(tokenizer.size() == expected.at("size").as_int64());
  for (std::size_t i = 0; i < texts.size(); ++i) {
    const std::string text(texts[i].as_string());
    CAPTURE(text);
    CHECK(tokenizer.encode(text, bare) == to_tokens(expected.at("texts").at(i).at("ids")));
    check_decoding(tokenizer, expected.at("texts").at(i).as_object(), text);
    if (const boost::json::value* framed = expected.at("framed").as_array().if_contains(i)) {
      CHECK(tokenizer.encode(text) == to_tokens(*framed));
    }
  }
  for (const auto& drawn : expected.at("drawn").as_array())
    check_decoding(tokenizer, drawn.as_object(), "");
}

}  // namespace troupe::test
