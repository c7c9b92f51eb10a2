// What a request's sender gets while it runs.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/finish_reason.hpp"
#include "core/ids.hpp"
#include "core/logprobs.hpp"
#include "core/pooling.hpp"

namespace troupe {

/// The stop string or the request's stop token that ended a choice, if one did.
using StopReason = std::variant<std::monostate, std::string, TokenId>;

/// One token of one choice. A choice that ends between tokens has a last output without one.
struct ChoiceOutput {
  int index = 0;
  std::optional<TokenId> token;
  std::string text;  ///< Whole UTF-8; empty while a split character or a possible stop is held.
  std::optional<Logprobs> logprobs;
  /// In a choice's first output, if asked for: one for each prompt token but the first.
  std::shared_ptr<const std::vector<Logprobs>> prompt_logprobs;
  std::optional<FinishReason> finish_reason;
  StopReason stop_reason;
  int reasoning_bytes = 0;  ///< At the start of `text`. Always 0 without a `reply_format`.
  std::shared_ptr<const Pooled> pooled;  ///< In the only output of a request with `pooling`.
};

}  // namespace troupe
