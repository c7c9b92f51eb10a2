// Text as editors and shells save it.
#pragma once

#include <string>

namespace troupe {

/// UTF-8 with no byte-order mark, from UTF-8, or from UTF-16 that opens with its mark. Damaged
/// UTF-16 ends in a byte that is not UTF-8, so that a parser can say where the damage is.
std::string decode_text(std::string bytes);

}  // namespace troupe
