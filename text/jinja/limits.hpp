// The bounds on a template and on one rendering of it.
#pragma once

#include <cstddef>

#include "core/request_limits.hpp"

namespace troupe::jinja {

/// All recursion of a rendering together, which keeps its stack under about a megabyte
/// whatever the limit on nesting.
inline constexpr int max_evaluation_depth = 1024;

struct Limits {
  /// Of macro calls inside each other, and of the JSON that is read.
  int nesting = RequestLimits{}.max_nesting;
  /// A step is one expression, statement or item visited, or 16 bytes of text read or written.
  std::size_t steps = 200'000'000;
  /// For the output and for any other text.
  std::size_t text_bytes = std::size_t{128} << 20;
  /// Everything that a rendering makes, since little is freed before it ends.
  std::size_t memory_bytes = std::size_t{512} << 20;
};

}  // namespace troupe::jinja
