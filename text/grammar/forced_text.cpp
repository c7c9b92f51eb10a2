#include "text/grammar/forced_text.hpp"

#include <algorithm>
#include <bit>
#include <optional>

#include "core/error.hpp"
#include "text/grammar/error.hpp"

namespace troupe::grammar {
namespace {

constexpr std::size_t max_forced_bytes = 96;

std::optional<std::uint8_t> only_byte(Automaton& automaton, Automaton::State state) {
  if (automaton.is_complete(state)) return std::nullopt;
  std::optional<std::uint8_t> found;
  for (int byte = 0; byte < 256; ++byte) {
    if (automaton.next(state, static_cast<std::uint8_t>(byte)) == Automaton::dead) continue;
    if (found) return std::nullopt;
    found = byte;
  }
  return found;
}

/// The last of the tokens of `lead` and `text`, if they spell `text`.
std::vector<TokenId> tokens_after(const TokenIndex& index, std::string_view lead,
                                  std::string_view text) {
  const Tokenizer& tokenizer = index.tokenizer();
  const std::vector<TokenId> tokens =
      tokenizer.encode(std::string(lead).append(text), {.add_special_tokens = false});
  auto first = tokens.end();
  while (!text.empty() && first != tokens.begin()) {
    const std::string_view bytes = tokenizer.token_bytes(*--first);
    if (*first >= index.size() || !text.ends_with(bytes)) return {};
    text.remove_suffix(bytes.size());
  }
  return text.empty() ? std::vector(first, tokens.end()) : std::vector<TokenId>();
}

}  // namespace

std::string forced_text(Automaton& automaton, Automaton::State state) {
  std::string text;
  std::size_t num_whole = 0;  // The bytes before a character that is only begun.
  int num_missing = 0;
  try {
    while (text.size() < max_forced_bytes) {
      const std::optional<std::uint8_t> byte = only_byte(automaton, state);
      if (!byte) break;
      state = automaton.next(state, *byte);
      text.push_back(static_cast<char>(*byte));
      const int leading_ones = std::countl_one(*byte);
      num_missing = leading_ones == 1 ? num_missing - 1 : std::max(leading_ones - 1, 0);
      if (num_missing < 0) return "";  // It began inside a character.
      if (num_missing == 0) num_whole = text.size();
    }
  } catch (const OutOfWork&) {
    return text.substr(0, num_whole);
  }
  return text.substr(0, num_whole);
}

std::vector<TokenId> usual_tokens(const TokenIndex& index, std::string_view text) {
  if (text.empty()) return {};
  try {
    std::vector<TokenId> tokens = tokens_after(index, "", text);
    // Some tokenizers put a space before the start of a text.
    return tokens.empty() ? tokens_after(index, "\n", text) : tokens;
  } catch (const RequestError&) {
    return {};
  }
}

}  // namespace troupe::grammar
