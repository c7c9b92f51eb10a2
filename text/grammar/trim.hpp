// Removes the dead ends of a finished network.
#pragma once

#include "text/grammar/network.hpp"

namespace troupe::grammar {

/// Keeps only the texts made of `alphabet`, and only the nodes on the way of one. So whatever has
/// been read can always be completed. The start is `fail_node` if no text is left.
Network trim(const Network& network, const CharSet& alphabet);

}  // namespace troupe::grammar
