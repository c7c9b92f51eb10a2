// Cuts prompts to a number of tokens, as the `tokenizers` library does.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>

#include "core/request.hpp"

namespace troupe {

inline std::span<const TokenId> truncated(std::span<const TokenId> tokens, std::size_t max_tokens,
                                          Side cut) {
  const std::size_t count = std::min(tokens.size(), max_tokens);
  return cut == Side::left ? tokens.last(count) : tokens.first(count);
}

/// How many tokens each of two texts keeps. The shorter may have half of the room, and the longer,
/// or on a tie the second, has the rest.
inline std::pair<std::size_t, std::size_t> share_room(std::size_t first, std::size_t second,
                                                      std::size_t room) {
  if (first + second <= room) return {first, second};
  const std::size_t shorter = std::min({first, second, room / 2});
  return first > second ? std::pair(room - shorter, shorter) : std::pair(shorter, room - shorter);
}

}  // namespace troupe
