// Writes a text at random under a grammar's masks, as a sampler would.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "tests/fuzz/support.hpp"
#include "tests/text/grammar/speller.hpp"
#include "text/grammar/error.hpp"

namespace troupe::fuzz {

/// Of a text from `walk`, whose tokens may each open a few brackets.
inline constexpr int max_written_depth = 500;

/// With a small budget, so that an input is quick, and a small memo, so that it is often dropped.
inline test::Speller& speller() {
  static test::Speller speller("smollm2",
                               {.max_work = 30'000, .max_cached = 1, .memo_bytes = 128 << 10});
  return speller;
}

struct Walker {
  test::Speller& speller;
  std::vector<std::string> closers{"]", "}", "\""};  ///< Tokens that lead towards the end.
  std::size_t max_tokens = 100;
};

inline TokenId draw_token(std::span<const std::uint32_t> mask, bool is_closing,
                          const Walker& walker, Random& random) {
  const Tokenizer& tokenizer = *walker.speller.tokenizer;
  for (const std::string& closer : walker.closers) {
    const TokenId token = tokenizer.find(closer).value();
    if (is_closing && allows(mask, token) && !random.one_in(4)) return token;
  }
  // A step that is prime to the size reaches every token, and favours none for its neighbours.
  constexpr int step = 7919;
  auto token = static_cast<TokenId>(random.below(tokenizer.size()));
  while (!allows(mask, token)) token = (token + step) % tokenizer.size();
  return token;
}

/// Checks that no mask is a dead end, and that masks agree with `advance`. Unset if the text is
/// still open after many tokens, or a mask passes its limit of work.
inline std::optional<std::string> walk(const Grammar& grammar, Random& random,
                                       const Walker& walker = {speller()}) try {
  const std::size_t max_tokens = walker.max_tokens;
  const Tokenizer& tokenizer = *walker.speller.tokenizer;
  const std::unique_ptr<GrammarState> state = grammar.start();
  const std::size_t closing_from = random.below(max_tokens / 4);
  std::string text;
  for (std::size_t count = 0; count < max_tokens; ++count) {
    const std::vector<std::uint32_t> mask = walker.speller.mask_of(*state);
    const bool is_empty = std::ranges::all_of(mask, [](std::uint32_t word) { return word == 0; });
    TROUPE_CHECK(!is_empty || state->is_complete());
    const auto other = static_cast<TokenId>(random.below(tokenizer.size()));
    if (random.one_in(8) && !allows(mask, other)) TROUPE_CHECK(!test::try_advance(*state, other));
    if (is_empty || (count >= closing_from && state->is_complete())) {
      TROUPE_CHECK(is_valid_utf8(text));
      return text;
    }
    const TokenId token = draw_token(mask, count >= closing_from, walker, random);
    state->advance(token);
    text += tokenizer.token_bytes(token);
  }
  return std::nullopt;
} catch (const grammar::GrammarError& error) {
  TROUPE_CHECK(std::string_view(error.what()).starts_with("too many alternatives"));
  return std::nullopt;
}

}  // namespace troupe::fuzz
