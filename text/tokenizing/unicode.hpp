// What the tokenizer must know about Unicode, made to agree with the `tokenizers` library.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace troupe::tokenizing {

struct Range {
  char32_t first;
  char32_t last;
};

bool contains(std::span<const Range> sorted, char32_t code_point);

bool is_white_space(char32_t code_point);

/// Each takes valid UTF-8.
std::string_view without_leading_space(std::string_view text);
std::string_view without_final_space(std::string_view text);

/// Letters, marks, decimal digits and connectors such as the underscore.
bool is_word_character(char32_t code_point);

/// Normalization form C, in O(n log n) whatever the text.
std::string to_nfc(std::string_view text);
std::string to_nfd(std::string_view text);

/// A character at a time, so a sigma that ends a word is like any other.
std::string to_lowercase(std::string_view text);

/// `text`, with each character that PCRE2 classes differently from Oniguruma exchanged for one of
/// the same length that both put in Oniguruma's class. Unset if it has no such character.
std::optional<std::string> with_stand_ins(std::string_view text);

}  // namespace troupe::tokenizing
