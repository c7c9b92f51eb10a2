#include "text/grammar/json_scalars.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <string>
#include <utility>

#include <boost/json/value.hpp>

#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
#include "text/grammar/decimal_step.hpp"
#include "text/grammar/determinize.hpp"
#include "text/grammar/formats.hpp"
#include "text/grammar/regex.hpp"
#include "text/grammar/regular.hpp"

namespace troupe::grammar {
namespace {

namespace json = boost::json;

/// With up to 15 digits, none of these turns whole when it is read as a double.
constexpr std::string_view fraction_pattern =
    R"(-?([0-9]{1,6}\.[0-9]{0,8}|[0-9]{7,12}\.[0-9]{0,2})[1-9]0{0,2})";

/// The length of a name takes nodes, since more is done with its texts.
constexpr int max_counted_name = 256;

NumberRange range_of(const Shape& shape) {
  if (!shape.divides_doubles) return shape.range;
  return {std::max(shape.range.min, -0x1p53L), std::min(shape.range.max, 0x1p53L)};
}

std::optional<DecimalStep> read_step(SchemaDocument& document, const json::value& keyword) {
  const std::optional<DecimalStep> step = DecimalStep::of(keyword.get_double());
  if (!step)
    document.omit(keyword, R"("multipleOf" is supported with up to 7 digits and 10 decimals)");
  return step;
}

}  // namespace

NodeId JsonScalars::rule_for(std::span<const Shape> shapes) {
  NodeId ways = fail_node;
  std::vector<std::string> strings;
  std::vector<std::string> others;
  for (const Shape& shape : shapes) {
    if (!shape.values) {
      ways = builder_.fork(ways, unlisted(shape));
      continue;
    }
    for (const json::value* value : listed(shape)) {
      if (value->is_string()) {
        strings.emplace_back(value->get_string());
      } else {
        others.push_back(to_json_text(*value));
      }
    }
  }
  if (!strings.empty())
    ways =
        builder_.fork(ways, syntax_.string_of(one_of(builder_, std::move(strings)), finish_node));
  return others.empty() ? ways : builder_.fork(ways, syntax_.scalars(std::move(others)));
}

NodeId JsonScalars::names(const Shape& shape) {
  if (shape.values) {
    std::vector<std::string> strings;
    for (const json::value* value : listed(shape)) {
      if (value->is_string()) strings.emplace_back(value->get_string());
    }
    return one_of(builder_, std::move(strings));
  }
  Bounds length = shape.length;
  if (length.max != unbounded)
    length.max = std::min(length.max, std::max(length.min, max_counted_name));
  return bound_length(builder_, passing(string_tests(shape)), length);
}

NodeId JsonScalars::unlisted(const Shape& shape) {
  const Types types = shape.written_types();
  NodeId ways = (types & type::null) != 0 ? syntax_.scalars({"null"}) : fail_node;
  for (const char* word : {"false", "true"}) {
    if ((types & type::boolean) != 0 && !shape.excluded.contains(word))
      ways = builder_.fork(ways, syntax_.scalars({word}));
  }
  if ((types & type::number) != 0) ways = builder_.fork(ways, numbers(shape));
  if ((types & type::string) != 0) ways = builder_.fork(ways, strings(shape));
  return ways;
}

/// Those of its scalars that pass its other keywords.
std::vector<const json::value*> JsonScalars::listed(const Shape& shape) {
  const Types types = shape.written_types();
  const auto tests = (types & type::string) != 0 ? string_tests(shape) : std::vector<NodeId>();
  const auto allows_string = [&](std::string_view text) {
    const auto length = static_cast<int>(count_characters(text));
    return length >= shape.length.min && length <= shape.length.max &&
           std::ranges::all_of(tests, [&](NodeId test) { return has_text(builder_, test, text); });
  };
  std::vector<const json::value*> kept;
  for (const auto& [key, value] : *shape.values) {
    builder_.spend(1 + std::ssize(key) / 16);
    if (value->is_structured() || (type_of(*value) & types) == 0) continue;
    if (value->is_string() && !allows_string(value->get_string())) continue;
    if (!value->is_number() || allows_number(shape, number_of(*value))) kept.push_back(value);
  }
  return kept;
}

bool JsonScalars::allows_number(const Shape& shape, long double number) {
  builder_.spend(std::ssize(shape.fractional_steps));
  const auto divides = [&](const json::value* keyword) {
    const std::optional<DecimalStep> step = read_step(document_, *keyword);
    return step && step->divides(static_cast<double>(number));
  };
  return std::isfinite(number) && range_of(shape).contains(number) &&
         (!shape.multiple_of || std::fmod(number, *shape.multiple_of) == 0) &&
         std::ranges::all_of(shape.fractional_steps, divides);
}

/// The excluded numbers cut the range into pieces.
NodeId JsonScalars::numbers(const Shape& shape) {
  std::set<long double> gaps;
  for (const auto& [key, value] : shape.excluded) {
    if (value->is_number() && range_of(shape).contains(number_of(*value)))
      gaps.insert(number_of(*value));
  }
  NodeId ways = fail_node;
  NumberRange rest = range_of(shape);
  for (const long double gap : gaps) {
    if (!std::isfinite(gap)) continue;
    NumberRange piece = rest;
    piece.lower_max(gap, /*is_exclusive=*/true);
    ways = builder_.fork(ways, numbers_in(piece, shape));
    rest.raise_min(gap, /*is_exclusive=*/true);
  }
  return builder_.fork(ways, numbers_in(rest, shape));
}

NodeId JsonScalars::numbers_in(const NumberRange& range, const Shape& shape) {
  const Types types = shape.written_types() & (shape.multiple_of ? type::integer : type::number);
  if (types == 0 || range.min > range.max) return fail_node;
  const int whole_step = shape.multiple_of.value_or(1);
  std::vector<double> steps;
  steps.reserve(shape.fractional_steps.size());
  for (const json::value* step : shape.fractional_steps) steps.push_back(step->get_double());
  const auto [place, is_new] =
      numbers_.try_emplace({range.min, range.max, types, whole_step, steps});
  if (!is_new) return place->second;
  NodeId texts = types == type::integer ? json_integers(builder_, range, whole_step)
                                        : json_numbers(builder_, range);
  if (types == type::fraction)
    texts = intersect(builder_, texts, texts_matching(builder_, fraction_pattern));
  for (const json::value* keyword : shape.fractional_steps) {
    const std::optional<DecimalStep> step = read_step(document_, *keyword);
    texts = step ? step->multiples_among(builder_, determinize(builder_, texts), range) : fail_node;
  }
  return place->second = texts;
}

NodeId JsonScalars::strings(const Shape& shape) {
  const std::vector<NodeId> tests = string_tests(shape);
  const auto [place, is_new] = strings_.try_emplace({tests, shape.length.min, shape.length.max});
  if (!is_new) return place->second;
  if (tests.empty()) return place->second = syntax_.any_string(shape.length, finish_node);
  const NodeId texts = bound_length(builder_, passing(tests), {.min = shape.length.min});
  return place->second = syntax_.short_string_of(texts, shape.length.max);
}

/// Deterministic texts, among all of which a string must be.
std::vector<NodeId> JsonScalars::string_tests(const Shape& shape) {
  std::set<NodeId> tests;
  for (const json::value* pattern : shape.patterns)
    tests.insert(patterns_.matching(pattern->get_string(), *pattern));
  for (const json::value* pattern : shape.excluded_patterns)
    tests.insert(patterns_.not_matching(pattern->get_string(), *pattern));
  for (const json::value* format : shape.formats) {
    const auto [place, is_new] = formats_.try_emplace(format->get_string());
    if (is_new) place->second = texts_matching(builder_, format_pattern(place->first));
    tests.insert(place->second);
  }
  std::vector<std::string> excluded;
  for (const auto& [key, value] : shape.excluded) {
    if (value->is_string()) excluded.emplace_back(value->get_string());
  }
  if (!excluded.empty()) tests.insert(none_of(builder_, std::move(excluded)));
  return {tests.begin(), tests.end()};
}

NodeId JsonScalars::passing(std::span<const NodeId> tests) {
  if (tests.empty()) return any_text(builder_);
  NodeId texts = tests[0];
  for (const NodeId test : tests.subspan(1)) texts = common_texts(builder_, texts, test);
  return texts;
}

}  // namespace troupe::grammar
