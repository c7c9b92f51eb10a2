// A network as a grammar over a model's tokens, which remembers the masks that it has worked out.
#pragma once

#include <cstddef>
#include <memory>

#include "core/grammar.hpp"
#include "text/grammar/network.hpp"
#include "text/grammar/token_index.hpp"
#include "text/grammar/work_reserve.hpp"

namespace troupe::grammar {

/// `network` must be trimmed. What the grammar remembers is dropped whenever it has grown by
/// `memo_bytes`. Its states throw GrammarError where a mask takes too much work.
std::shared_ptr<const Grammar> make_token_grammar(std::shared_ptr<const Network> network,
                                                  std::shared_ptr<const TokenIndex> tokens,
                                                  std::shared_ptr<WorkReserve> reserve,
                                                  std::size_t memo_bytes);

}  // namespace troupe::grammar
