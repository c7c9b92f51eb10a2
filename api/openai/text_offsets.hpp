// Finds where each token of a prompt starts in the prompt's text.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "core/ids.hpp"

namespace troupe {

class Tokenizer;

/// In characters. What the tokenizer added (a special token, a space in front of a word) takes
/// none. After a character that it rewrote as more or fewer, the offsets are only near.
std::vector<std::size_t> text_offsets(std::string_view text, std::span<const TokenId> tokens,
                                      const Tokenizer& tokenizer);

}  // namespace troupe
