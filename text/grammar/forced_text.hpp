// The text that a grammar leaves no choice about, such as the rest of a key, as tokens for drafts.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/automaton.hpp"
#include "text/grammar/token_index.hpp"

namespace troupe::grammar {

/// The bytes that must follow `state`. It stops early if they are many or the work runs out.
std::string forced_text(Automaton& automaton, Automaton::State state);

/// What the tokenizer makes of these bytes in mid text, since that is how a model most likely
/// writes them. Empty if it cannot spell just them.
std::vector<TokenId> usual_tokens(const TokenIndex& index, std::string_view text);

}  // namespace troupe::grammar
