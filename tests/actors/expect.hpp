// A check for the code that runs both inside Catch2 and outside it. A failure throws.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/support/check.hpp"

namespace troupe::test {

template <class Actual, class Expected>
void expect_equal(const Actual& actual, const Expected& expected, const char* what,
                  const char* file, int line) {
  if (actual == expected) return;
  fail_check(fmt::format("{} is {}, not {}", what, actual, expected).c_str(), file, line);
}

}  // namespace troupe::test

#define EXPECT_EQUAL(actual, ...) \
  ::troupe::test::expect_equal(actual, __VA_ARGS__, #actual, __FILE__, __LINE__)
