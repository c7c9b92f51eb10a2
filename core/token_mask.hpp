// A set of tokens as the devices take it: bit t % 32 of word t / 32 stands for token t.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/ids.hpp"

namespace troupe {

constexpr std::size_t mask_words(int num_tokens) {
  return (num_tokens + 31) / 32;
}

constexpr bool allows(std::span<const std::uint32_t> mask, TokenId token) {
  return (mask[token / 32] >> (token % 32) & 1) != 0;
}

constexpr void allow(std::span<std::uint32_t> mask, TokenId token) {
  mask[token / 32] |= 1U << (token % 32);
}

constexpr void forbid(std::span<std::uint32_t> mask, TokenId token) {
  mask[token / 32] &= ~(1U << (token % 32));
}

}  // namespace troupe
