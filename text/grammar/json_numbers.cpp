#include "text/grammar/json_numbers.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <ranges>
#include <string>

#include <fmt/core.h>

#include "text/grammar/determinize.hpp"
#include "text/grammar/regex.hpp"
#include "text/grammar/regular.hpp"

namespace troupe::grammar {
namespace {

constexpr long double infinity = std::numeric_limits<long double>::infinity();
constexpr int whole_digits = 19;
constexpr int fraction_digits = 20;

/// A number that is not negative, with no zeros to spare at either end.
struct Decimal {
  std::string whole;
  std::string fraction;
};

/// A fraction gets the shortest digits that read back as the same double.
Decimal decimal_of(long double magnitude) {
  std::array<char, 400> text{};  // A double has up to 309 digits before the point, or 324 after.
  const auto write = [&](auto... value) {
    return std::string(text.data(),
                       std::to_chars(text.data(), text.data() + text.size(), value...).ptr);
  };
  magnitude = std::abs(magnitude);
  if (magnitude == std::floor(magnitude)) return {write(magnitude, std::chars_format::fixed, 0)};
  const std::string digits = write(static_cast<double>(magnitude), std::chars_format::fixed);
  const std::size_t point = digits.find('.');
  return {digits.substr(0, point), digits.substr(point + 1)};
}

/// Among well-formed magnitudes, those that equal `bound` or lie on one side of it.
NodeId beyond(Builder& builder, const Decimal& bound, bool is_above) {
  const CharSet digits = CharSet::between('0', '9');
  const NodeId anything = builder.run_of(digits | CharSet::of(U"."), finish_node);
  const NodeId may_stop_short = is_above ? fail_node : finish_node;
  const auto compare = [&](char digit, NodeId if_equal, NodeId if_beyond) {
    const CharSet further =
        is_above ? CharSet::between(digit + 1, '9') : CharSet::between('0', digit - 1);
    return builder.fork(builder.character(digit, if_equal), builder.character(further, if_beyond));
  };

  NodeId equal = is_above ? anything : builder.run_of(CharSet::of(U"0"), finish_node);
  for (const char digit : bound.fraction | std::views::reverse)
    equal = builder.fork(compare(digit, equal, anything), may_stop_short);
  equal = builder.fork(builder.character('.', equal),
                       bound.fraction.empty() ? finish_node : may_stop_short);

  NodeId same_length = builder.fork(builder.character('.', anything), finish_node);
  NodeId other_length = is_above ? builder.character(digits, anything) : fail_node;
  for (const char digit : bound.whole | std::views::reverse) {
    equal = compare(digit, equal, same_length);
    other_length = is_above ? builder.character(digits, other_length)
                            : builder.fork(other_length, same_length);
    same_length = builder.character(digits, same_length);
  }
  return builder.fork(equal, other_length);
}

NodeId magnitudes(Builder& builder, long double min, long double max, bool has_fraction) {
  if (min > max) return fail_node;
  const Decimal low = decimal_of(min);
  const Decimal high = max == infinity ? low : decimal_of(max);
  std::string shape = fmt::format("(0|[1-9][0-9]{{0,{}}})",
                                  std::max<std::size_t>(whole_digits - 1, high.whole.size()));
  if (has_fraction) {
    const std::size_t size =
        std::max<std::size_t>(fraction_digits, max == infinity ? 0 : high.fraction.size() + 1);
    shape += fmt::format(R"((\.[0-9]{{1,{}}})?)", size);
  }
  NodeId texts = texts_matching(builder, shape);
  if (min > 0) texts = intersect(builder, texts, beyond(builder, low, /*is_above=*/true));
  if (max < infinity) texts = intersect(builder, texts, beyond(builder, high, /*is_above=*/false));
  return texts;
}

NodeId signed_numbers(Builder& builder, long double min, long double max, bool has_fraction) {
  const NodeId positive = magnitudes(builder, std::max(min, 0.0L), max, has_fraction);
  if (min >= 0) return positive;
  const long double least = std::max(-max, has_fraction ? 0.0L : 1.0L);
  return builder.fork(positive,
                      builder.character('-', magnitudes(builder, least, -min, has_fraction)));
}

/// The least double that is not below `bound`.
long double round_up(long double bound) {
  const auto nearest = static_cast<double>(bound);
  return nearest >= bound ? nearest : std::nextafter(nearest, static_cast<double>(infinity));
}

}  // namespace

void NumberRange::raise_min(long double bound, bool is_exclusive) {
  min = std::max(min, is_exclusive ? std::nextafter(bound, infinity) : bound);
}

void NumberRange::lower_max(long double bound, bool is_exclusive) {
  max = std::min(max, is_exclusive ? std::nextafter(bound, -infinity) : bound);
}

/// Long division: each way carries the remainder of the digits so far, and its place: 0 before the
/// point, and then one more than the digits after it.
NodeId multiples(Builder& builder, NodeId numbers, int units, int decimals) {
  const int num_places = decimals == 0 ? 1 : decimals + 2;
  return derive(builder, numbers, 0, [&](NodeId id, int tag, auto node_for) {
    const Node node = builder[id];
    const int place = tag % num_places;
    std::int64_t remainder = tag / num_places;
    if (node.kind == Node::Kind::finish) {
      for (int read = std::max(place - 1, 0); read < decimals; ++read)
        remainder = remainder * 10 % units;
      return remainder == 0 ? jump_to(finish_node) : Node{};
    }
    NodeId ways = fail_node;
    for (const char symbol : std::string_view("-.0123456789")) {
      if (!builder.set(node.detail).contains(symbol)) continue;
      int next_tag = symbol == '.' ? tag + 1 : tag;
      if (symbol >= '0' && place <= decimals) {
        const auto left = static_cast<int>((remainder * 10 + symbol - '0') % units);
        next_tag = left * num_places + (place == 0 ? 0 : place + 1);
      }
      ways = builder.fork(ways, builder.character(symbol, node_for(node.next, next_tag)));
    }
    return jump_to(ways);
  });
}

NodeId json_integers(Builder& builder, const NumberRange& range, int multiple_of) {
  const NodeId texts = signed_numbers(builder, std::ceil(range.min), std::floor(range.max), false);
  return multiple_of == 1 ? texts : multiples(builder, determinize(builder, texts), multiple_of);
}

NodeId json_numbers(Builder& builder, const NumberRange& range) {
  if (range.min == -infinity && range.max == infinity) {
    return texts_matching(
        builder,
        fmt::format(R"(-?(0|[1-9][0-9]{{0,{}}})(\.[0-9]{{1,{}}})?([eE][+-]?[01]?[0-9]{{1,2}})?)",
                    whole_digits - 1, fraction_digits));
  }
  const long double min = round_up(range.min);
  const long double max = -round_up(-range.max);
  if (min == infinity || max == -infinity) return fail_node;
  // A range between two large integers may hold no double.
  return min > max ? json_integers(builder, range) : signed_numbers(builder, min, max, true);
}

}  // namespace troupe::grammar
