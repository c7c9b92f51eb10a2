// Random choices that are the same with any standard library, whose distributions are not.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

namespace troupe::test {

/// Roll once in an expression, or in a braced list: elsewhere the order is the compiler's choice.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : random_(seed) {}

  int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  bool one_in(int count) { return between(1, count) == 1; }
  int pick(std::initializer_list<int> values) { return values.begin()[random_() % values.size()]; }

 private:
  std::mt19937_64 random_;
};

}  // namespace troupe::test
