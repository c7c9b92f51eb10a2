#include "text/grammar/decimal_step.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <iterator>
#include <map>
#include <numeric>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "text/grammar/regular.hpp"

namespace troupe::grammar {
namespace {

constexpr int max_step_decimals = 10;
constexpr double max_step_units = 1e7;
constexpr int max_whole_digits = 11;
constexpr int max_quotient_bits = 48;  ///< Rounding then stays far from the next integer.

constexpr std::int64_t power_of_ten(int exponent) {
  return exponent == 0 ? 1 : 10 * power_of_ten(exponent - 1);
}

/// Builds the magnitudes whose quotient comes out whole, as far as they are multiples at all.
///
/// The whole parts are cut into stretches, within which neither the number nor its quotient passes
/// a power of two. For given decimals, the number's rounding error is then the same all along the
/// stretch, and the quotient's error is linear. So it is enough to try the first and the last.
class SafeMagnitudes {
 public:
  SafeMagnitudes(Builder& builder, const DecimalStep& step) : builder_(builder), step_(step) {}

  NodeId build(long double least, long double most) {
    cut_stretches();
    for (auto stretch = stretches_.begin(); std::next(stretch) != stretches_.end(); ++stretch) {
      const std::int64_t end = std::next(stretch)->first;
      if (end > least && stretch->first <= most)
        stretch->second = decimals_for(stretch->first, end);
    }
    NodeId ways = fail_node;
    for (int more = 0; more < max_whole_digits; ++more) {
      const std::int64_t size = power_of_ten(more);
      ByDigit next{};
      for (int digit = more == 0 ? 0 : 1; digit < 10; ++digit)
        next[digit] = wholes(digit * size, size);
      ways = builder_.fork(ways, branch(next, /*can_finish=*/false));
    }
    return ways;
  }

 private:
  using ByDigit = std::array<NodeId, 10>;

  void cut_stretches() {
    const auto whole_at = [&](int quotient_bits) {
      const long double number = std::ldexp(static_cast<long double>(step_.units), quotient_bits) /
                                 power_of_ten(step_.decimals);
      return static_cast<std::int64_t>(
          std::min<long double>(number, power_of_ten(max_whole_digits)));
    };
    stretches_ = {{0, fail_node}, {1000, fail_node}, {10'000, fail_node}};
    for (int bits = 0; bits <= max_quotient_bits; ++bits) {
      for (const std::int64_t cut : {std::int64_t{1} << bits, whole_at(bits), whole_at(bits) + 1})
        stretches_.emplace(cut, fail_node);
    }
    stretches_.erase(stretches_.upper_bound(whole_at(max_quotient_bits)), stretches_.end());
  }

  /// What may follow a whole part from `first` up to `end`.
  NodeId decimals_for(std::int64_t first, std::int64_t end) {
    const int written = std::min(step_.decimals, first < 1000 ? 4 : first < 10'000 ? 3 : 2);
    // From here on, numbers are in units of the last digit that is written.
    const std::int64_t scale = power_of_ten(written);
    const std::int64_t stride =
        step_.units / std::gcd<std::int64_t>(step_.units, power_of_ten(step_.decimals - written));
    const std::int64_t lowest = (first * scale + stride - 1) / stride * stride;
    const std::int64_t highest = (end * scale - 1) / stride * stride;
    builder_.spend(scale / 8);
    std::vector<std::uint8_t> num_passed(scale);
    const std::int64_t span = std::min(std::lcm(stride, scale) - 1, highest - lowest);
    for (std::int64_t offset = 0; offset <= span; offset += stride) {
      for (const std::int64_t number : {lowest + offset, highest - offset}) {
        if (step_.divides(static_cast<double>(number) / static_cast<double>(scale)))
          ++num_passed[number % scale];
      }
    }
    const NodeId digits = decimals(num_passed, /*can_finish=*/false);
    const auto [place, is_new] = points_.try_emplace(digits);
    if (is_new) {
      place->second = builder_.fork(num_passed[0] == 2 ? finish_node : fail_node,
                                    builder_.character('.', digits));
    }
    return place->second;
  }

  /// The rest of the decimals that passed at both ends, and then up to two zeros.
  NodeId decimals(std::span<const std::uint8_t> num_passed, bool can_finish) {
    can_finish = can_finish && num_passed[0] == 2;
    if (num_passed.size() == 1)
      return can_finish ? branch({branch({finish_node}, can_finish)}, can_finish) : fail_node;
    const std::size_t size = num_passed.size() / 10;
    ByDigit next{};
    for (std::size_t digit = 0; digit < 10; ++digit)
      next[digit] = decimals(num_passed.subspan(digit * size, size), /*can_finish=*/true);
    return branch(next, can_finish);
  }

  /// The last digits of `count` whole parts, which is a power of ten.
  NodeId wholes(std::int64_t first, std::int64_t count) {
    const auto after = stretches_.upper_bound(first);
    const bool is_one_stretch = after == stretches_.end() || after->first >= first + count;
    if (count == 1) return std::prev(after)->second;
    ByDigit next{};
    for (std::size_t digit = 0; digit < 10; ++digit) {
      const std::int64_t offset = count / 10 * static_cast<std::int64_t>(digit);
      next[digit] = is_one_stretch && digit > 0 ? next[0] : wholes(first + offset, count / 10);
    }
    return branch(next, /*can_finish=*/false);
  }

  /// Equal branches are built once.
  NodeId branch(const ByDigit& next, bool can_finish) {
    const auto [place, is_new] = branches_.try_emplace({next, can_finish});
    if (!is_new) return place->second;
    std::map<NodeId, std::u32string> digits;
    for (char32_t digit = 0; digit < 10; ++digit) digits[next[digit]].push_back(U'0' + digit);
    NodeId ways = can_finish ? finish_node : fail_node;
    for (const auto& [to, some] : digits)
      ways = builder_.fork(ways, builder_.character(CharSet::of(some), to));
    return place->second = ways;
  }

  Builder& builder_;
  DecimalStep step_;
  std::map<std::int64_t, NodeId> stretches_;  ///< What follows the whole part, by where they start.
  std::map<NodeId, NodeId> points_;           ///< By the digits after the point.
  std::map<std::pair<ByDigit, bool>, NodeId> branches_;
};

}  // namespace

std::optional<DecimalStep> DecimalStep::of(double step) {
  for (int decimals = 1; decimals <= max_step_decimals; ++decimals) {
    const auto scale = static_cast<double>(power_of_ten(decimals));
    const double units = std::round(step * scale);
    if (units < max_step_units && units / scale == step)
      return DecimalStep{step, static_cast<int>(units), decimals};
  }
  return std::nullopt;
}

bool DecimalStep::divides(double number) const {
  const double quotient = number / value;
  const double in_units = quotient * units;
  return quotient == std::floor(quotient) && std::abs(in_units) < 0x1p53 &&
         in_units / static_cast<double>(power_of_ten(decimals)) == number;
}

NodeId DecimalStep::multiples_among(Builder& builder, NodeId numbers,
                                    const NumberRange& range) const {
  const NodeId magnitudes =
      SafeMagnitudes(builder, *this)
          .build(std::max({range.min, -range.max, 0.0L}), std::max(range.max, -range.min));
  const NodeId safe = builder.fork(magnitudes, builder.character('-', magnitudes));
  const NodeId texts = intersect(builder, numbers, safe);
  // If the step divides 1, the decimals alone say whether a number is a multiple.
  if (power_of_ten(decimals) % units == 0) return texts;
  return multiples(builder, without_dead_ends(builder, texts), units, decimals);
}

}  // namespace troupe::grammar
