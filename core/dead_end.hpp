// The outcome of a draw that gives no token. Its choice ends there.
#pragma once

#include <cstdint>
#include <string>

namespace troupe {

struct DeadEnd {
  enum class Kind : std::uint8_t {
    complete,    ///< The grammar's text is whole, and nothing may follow it.
    incomplete,  ///< The text is not whole, but its grammar has failed or allows no token.
    not_finite,  ///< The row of logits holds NaN or infinity.
  };

  Kind kind = Kind::complete;
  std::string cause;  ///< Why an incomplete text cannot go on.
};

}  // namespace troupe
