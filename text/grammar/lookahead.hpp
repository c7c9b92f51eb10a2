// Takes the lookaheads out of a pattern's automaton.
#pragma once

#include "text/grammar/builder.hpp"

namespace troupe::grammar {

/// The same texts without `ahead` nodes, whose `other` must be deterministic. A lookahead is an
/// intersection from its place on, so each way carries the states of those that it has passed.
NodeId resolve_lookaheads(Builder& builder, NodeId texts);

}  // namespace troupe::grammar
