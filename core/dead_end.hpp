// What a step reports in place of a token where a grammar left none to draw. The choice ends there.
#pragma once

#include <optional>

#include "core/finish_reason.hpp"
#include "core/ids.hpp"

namespace troupe {

inline constexpr TokenId complete_dead_end = -1;
inline constexpr TokenId incomplete_dead_end = -2;

/// Unset for a real token. An incomplete text ends with `length`, which clients take as cut short.
constexpr std::optional<FinishReason> dead_end_reason(TokenId drawn) {
  if (drawn >= 0) return std::nullopt;
  return drawn == complete_dead_end ? FinishReason::stop : FinishReason::length;
}

}  // namespace troupe
