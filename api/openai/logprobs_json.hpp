// The three shapes that logprobs take in replies.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include <boost/json/fwd.hpp>

#include "core/logprobs.hpp"
#include "text/tokenizer.hpp"

namespace troupe {

/// How logprobs name a token: by its text, or as `token_id:7`.
struct TokenNames {
  const Tokenizer& tokenizer;
  bool as_ids = false;

  std::string of(TokenId token) const;
};

struct ScoredToken {
  TokenId token = 0;
  const Logprobs* logprobs = nullptr;  ///< Null for a prompt's first token, which nothing predicts.
  std::size_t text_offset = 0;         ///< In characters. Only a completion gives it.
};

/// `scores` has one entry for each token but the first.
std::vector<ScoredToken> scored_prompt(std::span<const TokenId> prompt,
                                       std::span<const Logprobs> scores);

/// A completion's four parallel lists.
boost::json::object completion_logprobs(const TokenNames& names,
                                        std::span<const ScoredToken> tokens, int num_top);

/// A token with its bytes, its logprob and its `top_logprobs`.
boost::json::object logprobs_entry(const TokenNames& names, const Logprobs& logprobs);
boost::json::object chat_logprobs(const TokenNames& names, std::span<const ScoredToken> tokens);

/// vLLM's `prompt_logprobs`: for each position, an object keyed by token id.
boost::json::array prompt_logprobs(const Tokenizer& tokenizer, std::span<const ScoredToken> tokens,
                                   int num_top);

}  // namespace troupe
