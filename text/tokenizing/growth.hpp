// Bounds how much longer the steps of one stage can make a text.
#pragma once

#include <algorithm>
#include <string_view>

#include <fmt/core.h>

#include "text/tokenizing/pattern.hpp"
#include "text/tokenizing/spec.hpp"

namespace troupe::tokenizing {

/// Factors multiply, so a few dozen steps could fill any memory from one word.
class Growth {
 public:
  /// Throws SetupError past the limit.
  void add(const Spec& step, double factor) {
    constexpr int limit = 256;
    factor_ *= std::max(factor, 1.0);
    if (factor_ > limit)
      step.fail(fmt::format("lets a text grow past the limit of {} times its length", limit));
  }

  void add_replacement(const Spec& step, const Pattern& pattern, std::string_view content) {
    const auto size = static_cast<double>(content.size());
    add(step, pattern.min_bytes() == 0 ? 1 + size : size / pattern.min_bytes());
  }

 private:
  double factor_ = 1;
};

}  // namespace troupe::tokenizing
