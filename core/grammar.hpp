// What a sampler needs of a grammar: the tokens that may come next.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/ids.hpp"

namespace troupe {

/// How far one choice's text has come. Its answers depend on the tokens so far and nothing else,
/// but any call may throw for lack of work, and that depends on what other choices have spent.
class GrammarState {
 public:
  virtual ~GrammarState() = default;

  /// Overwrites `mask` (see token_mask.hpp) with the tokens that continue the text.
  /// It is empty only where the text is complete.
  virtual void fill_mask(std::span<std::uint32_t> mask) = 0;
  /// Throws if the token does not continue the text.
  virtual void advance(TokenId token) = 0;
  /// Whether the text may end here.
  virtual bool is_complete() const = 0;

  /// For drafts: the usual tokens of the only text that may follow if `tokens` come next, which is
  /// empty where there is a choice. Nothing if they cannot come next, or if it is costly to tell.
  /// It never throws, and spends none of the choice's work.
  virtual std::optional<std::vector<TokenId>> forced_after(std::span<const TokenId> /*tokens*/) {
    return std::nullopt;
  }
};

/// A compiled `StructuredOutput`. Any number of requests and threads may share it.
class Grammar {
 public:
  virtual ~Grammar() = default;

  virtual std::unique_ptr<GrammarState> start() const = 0;
};

}  // namespace troupe
