#include "text/grammar/schema_patterns.hpp"

#include <algorithm>

#include <boost/json/value.hpp>

#include "text/grammar/error.hpp"
#include "text/grammar/regex.hpp"
#include "text/grammar/regular.hpp"

namespace troupe::grammar {

NodeId SchemaPatterns::matching(std::string_view pattern, const boost::json::value& place) {
  return compile(pattern, place, Reading::sure);
}

NodeId SchemaPatterns::not_matching(std::string_view pattern, const boost::json::value& place) {
  return compile(pattern, place, Reading::possible);
}

bool SchemaPatterns::are_apart(const boost::json::value& first, const boost::json::value& second) {
  builder_.spend(1);
  const NodeId left = not_matching(first.get_string(), first);
  const NodeId right = not_matching(second.get_string(), second);
  if (left == right) return false;
  const auto [place, is_new] = apart_.try_emplace({std::min(left, right), std::max(left, right)});
  if (is_new) {
    const NodeId one = complement(builder_, left);
    const NodeId both = intersect(builder_, one, complement(builder_, right));
    place->second = without_dead_ends(builder_, both) == fail_node;
  }
  return place->second;
}

NameMatch SchemaPatterns::match(std::string_view name, const boost::json::key_value_pair& entry) {
  if (has_text(builder_, matching(entry.key(), entry.value()), name)) return match_of(entry.key());
  return has_text(builder_, not_matching(entry.key(), entry.value()), name) ? NameMatch::no
                                                                            : NameMatch::maybe;
}

Terms SchemaPatterns::terms_of_property(const Shape& shape, std::string_view name) {
  builder_.spend((1 + std::ssize(shape.containers) + std::ssize(shape.property_terms) / 8) *
                 (1 + std::ssize(name) / 64));
  return shape.terms_of_property(name, [&](const auto& entry) { return match(name, entry); });
}

/// The texts with a sure match, or those without a possible one.
NodeId SchemaPatterns::compile(std::string_view pattern, const boost::json::value& place,
                               Reading reading) {
  builder_.spend(std::ssize(pattern) / 64);
  const auto [known, is_new] = compiled_.try_emplace({pattern, reading}, fail_node);
  if (!is_new) return known->second;
  try {
    const NodeId texts = texts_containing(builder_, pattern, reading);
    known->second = reading == Reading::sure ? texts : complement(builder_, texts);
  } catch (const UnsupportedPattern& error) {
    document_.omit(place, error.what());
  } catch (const GrammarError& error) {
    document_.fail(place, error.what());
  }
  return known->second;
}

}  // namespace troupe::grammar
