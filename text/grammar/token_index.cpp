#include "text/grammar/token_index.hpp"

#include <algorithm>
#include <bitset>
#include <optional>
#include <string_view>
#include <utility>

#include "core/support/utf8.hpp"
#include "core/token_mask.hpp"

namespace troupe::grammar {
namespace {

constexpr int max_plain_length = 20;

/// Those that have a token of their own, or one for each of their bytes.
CharSet find_alphabet(const Tokenizer& tokenizer, int num_tokens) {
  std::bitset<256> bytes;
  std::vector<CharRange> ranges;
  for (TokenId token = 0; token < num_tokens; ++token) {
    const std::string_view text = tokenizer.token_bytes(token);
    if (text.empty() || tokenizer.is_special(token)) continue;
    if (text.size() == 1) bytes.set(static_cast<std::uint8_t>(text[0]));
    const Utf8Character first = first_character(text);
    if (first.status == Utf8Character::Status::whole && first.size == text.size())
      ranges.push_back({first.code_point, first.code_point});
  }
  for (char32_t character = 0x80; character <= max_character; ++character) {
    if (!std::ranges::all_of(to_utf8(character), [&](std::uint8_t byte) { return bytes[byte]; }))
      continue;
    if (ranges.empty() || ranges.back().last + 1 != character)
      ranges.push_back({character, character});
    ranges.back().last = character;
  }
  return CharSet(std::move(ranges)) & CharSet::all();
}

/// In characters. Unset unless the text is plain.
std::optional<int> plain_length(std::string_view text, const CharSet& plain) {
  int length = 0;
  for (; !text.empty(); ++length) {
    const Utf8Character first = first_character(text);
    if (length == max_plain_length || first.status != Utf8Character::Status::whole ||
        !plain.contains(first.code_point)) {
      return std::nullopt;
    }
    text.remove_prefix(first.size);
  }
  return length;
}

}  // namespace

TokenIndex::TokenIndex(std::shared_ptr<const Tokenizer> tokenizer, int num_tokens)
    : tokenizer_(std::move(tokenizer)),
      size_(num_tokens),
      alphabet_(find_alphabet(*tokenizer_, num_tokens)),
      // A pattern's `.` takes neither of the last two.
      plain_characters_(alphabet_ - CharSet::between(0, 0x1F) - CharSet::of(U"\"\\\u2028\u2029")),
      plain_up_to_(max_plain_length + 1, std::vector<std::uint32_t>(mask_words(num_tokens))) {
  std::vector<TokenId> plain;
  std::vector<TokenId> others;
  for (TokenId token = 0; token < num_tokens; ++token) {
    const std::string_view text = tokenizer_->token_bytes(token);
    if (text.empty()) continue;
    if (tokenizer_->is_special(token)) {
      special_tokens_.push_back(token);
    } else if (const auto length = plain_length(text, plain_characters_)) {
      plain.push_back(token);
      for (int bound = *length; bound <= max_plain_length; ++bound)
        allow(plain_up_to_[bound], token);
    } else {
      others.push_back(token);
    }
  }
  plain_ = TokenTrie(*tokenizer_, std::move(plain));
  others_ = TokenTrie(*tokenizer_, std::move(others));
  special_ = TokenTrie(*tokenizer_, special_tokens_);
}

void TokenIndex::fill_mask(Automaton& automaton, Automaton::State state,
                           std::span<std::uint32_t> mask) const {
  const std::optional<int> run = automaton.plain_run(state, max_plain_length);
  std::ranges::copy(plain_up_to_[run.value_or(0)], mask.begin());
  if (!run) plain_.allow_viable(automaton, state, mask);
  others_.allow_viable(automaton, state, mask);
  if (automaton.is_free(state)) special_.allow_viable(automaton, state, mask);
}

}  // namespace troupe::grammar
