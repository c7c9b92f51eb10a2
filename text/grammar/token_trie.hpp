// Tokens by their bytes, laid out so that one pass finds those that an automaton takes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/ids.hpp"
#include "text/grammar/automaton.hpp"
#include "text/tokenizer.hpp"

namespace troupe::grammar {

class TokenTrie {
 public:
  TokenTrie() = default;
  /// No token may be empty.
  TokenTrie(const Tokenizer& tokenizer, std::vector<TokenId> tokens);

  /// Adds to `mask` each token that can be read from `state`.
  void allow_viable(Automaton& automaton, Automaton::State state,
                    std::span<std::uint32_t> mask) const;

 private:
  struct Branch {
    std::uint8_t byte = 0;
    std::int32_t depth = 0;        ///< The bytes before this one.
    std::int32_t end = 0;          ///< The first branch that is not below this one.
    std::int32_t first_token = 0;  ///< Those that end here run up to the next branch's first.
  };

  std::vector<TokenId> tokens_;   ///< In the order of their bytes.
  std::vector<Branch> branches_;  ///< Each before those below it. The last one only marks the end.
  std::size_t max_depth_ = 0;
};

}  // namespace troupe::grammar
