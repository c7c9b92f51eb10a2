// The subset construction, for a regular part of a network.
#pragma once

#include "text/grammar/builder.hpp"

namespace troupe::grammar {

/// The same texts, with one way for each. A pattern that has to be followed along very many ways at
/// once runs out of work here, where it can be refused, and not in the middle of a step.
NodeId determinize(Builder& builder, NodeId texts);

/// An intersection that is deterministic, so that a chain of them stays small. It is `fail_node` if
/// there is no common text.
NodeId common_texts(Builder& builder, NodeId first, NodeId second);

}  // namespace troupe::grammar
