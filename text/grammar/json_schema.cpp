#include "text/grammar/json_schema.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "core/support/json.hpp"
#include "text/grammar/determinize.hpp"
#include "text/grammar/error.hpp"
#include "text/grammar/json_lists.hpp"
#include "text/grammar/json_scalars.hpp"
#include "text/grammar/json_syntax.hpp"
#include "text/grammar/regular.hpp"
#include "text/grammar/schema_reader.hpp"

namespace troupe::grammar {
namespace {

namespace json = boost::json;

/// The longest range of integers that `uniqueItems` treats as a list.
constexpr int max_listed_integers = 256;

/// The same shape with one array or object in place of its list of values.
Shape pinned_to(const json::value& value, Shape shape) {
  shape.values.reset();
  shape.types = type_of(value);
  const auto pin = [](Bounds& bounds, std::size_t size) {
    bounds = {std::max(bounds.min, static_cast<int>(size)),
              std::min(bounds.max, static_cast<int>(size))};
  };
  if (const json::array* items = value.if_array()) {
    pin(shape.num_items, items->size());
    shape.num_prefix_items = items->size();
    for (std::size_t index = 0; index < items->size(); ++index)
      shape.item_terms.emplace_back(index, Term{&(*items)[index], Term::Relation::equals});
  } else {
    pin(shape.num_properties, value.get_object().size());
    for (const auto& member : value.get_object()) {
      shape.required.emplace_back(member.key());
      shape.property_terms.emplace_back(member.key(),
                                        Term{&member.value(), Term::Relation::equals});
    }
  }
  shape.drop_empty_types();
  return shape;
}

/// Each method builds a rule, unless it says otherwise.
class SchemaCompiler {
 public:
  SchemaCompiler(Builder& builder, const json::value& root, JsonSyntax& syntax,
                 Omissions& omissions, PropertyRules properties = {})
      : builder_(builder),
        document_(builder, root, omissions),
        syntax_(syntax),
        properties_(std::move(properties)) {}

  NodeId compile(const Terms& given) {
    const NodeId start = rule_for(given);
    for (; !pending_.empty(); pending_.pop_front()) {
      const auto& [terms, rule] = *pending_.front();
      builder_.define(rule, jump_to(values(reader_.shapes_of(terms))));
    }
    return start;
  }

 private:
  /// The names that match just these of an object's `patternProperties`.
  struct NameGroup {
    std::optional<NodeId> texts;  ///< Unset where there are no patterns.
    std::set<std::string_view> patterns;
  };

  /// It is defined later, which is what lets a schema refer to itself.
  NodeId rule_for(const Terms& given) {
    builder_.spend(std::ssize(given));
    std::set<Term> seen;
    Terms terms;
    for (Term term : given) {
      if (term.relation != Term::Relation::equals) term.operand = &document_.resolve(*term.operand);
      if (term.relation == Term::Relation::satisfies && *term.operand == false) return fail_node;
      if (seen.insert(term).second) terms.push_back(term);
    }
    const auto [place, is_new] = rules_.try_emplace(std::move(terms));
    if (is_new) {
      place->second = builder_.add({});
      pending_.emplace_back(place);
    }
    return place->second;
  }

  NodeId property_value(const Terms& terms, std::optional<std::string_view> name) {
    return properties_ ? properties_(terms, name) : rule_for(terms);
  }

  NodeId values(std::span<const Shape> shapes) {
    NodeId ways = scalars_.rule_for(shapes);
    for (const Shape& shape : shapes)
      ways = builder_.fork(ways, shape.values ? listed_containers(shape) : containers(shape));
    return ways;
  }

  NodeId containers(const Shape& shape) {
    const Types types = shape.written_types();
    const NodeId ways = (types & type::array) != 0 ? arrays(shape) : fail_node;
    return builder_.fork(ways, (types & type::object) != 0 ? objects(shape) : fail_node);
  }

  NodeId listed_containers(const Shape& shape) {
    const auto is_free = [](Bounds bounds) { return bounds.min == 0 && bounds.max == unbounded; };
    const bool asks_no_more = !properties_ && shape.containers.empty() && shape.required.empty() &&
                              shape.absent.empty() && is_free(shape.num_items) &&
                              is_free(shape.num_properties);
    NodeId ways = fail_node;
    for (const auto& [key, value] : *shape.values) {
      if (!value->is_structured() || (type_of(*value) & shape.written_types()) == 0) continue;
      builder_.spend(shape.weight());
      ways = builder_.fork(ways, asks_no_more ? syntax_.value(*value, finish_node)
                                              : containers(pinned_to(*value, shape)));
    }
    return ways;
  }

  Terms terms_of_item(const Shape& shape, std::size_t index) {
    builder_.spend(std::ssize(shape.containers) + std::ssize(shape.item_terms) / 16);
    return shape.terms_of_item(index);
  }

  NodeId arrays(const Shape& shape) {
    Bounds size = shape.num_items;
    if (shape.unique_items != nullptr && size.max > 1) {
      if (const std::optional<NodeId> rule = distinct_items(shape)) return *rule;
      document_.omit(*shape.unique_items,
                     R"("uniqueItems" allows only one item unless their values are listed)");
      size.max = 1;
    }
    std::vector<NodeId> rules;
    for (std::size_t index = 0; index <= shape.num_prefix_items; ++index)
      rules.push_back(rule_for(terms_of_item(shape, index)));
    return lists_.in_turn(rules, size);
  }

  /// Unset unless the values of the items can be listed.
  std::optional<NodeId> distinct_items(const Shape& shape) {
    const Bounds size = shape.num_items;
    const std::size_t num_places = std::min<std::size_t>(shape.num_prefix_items + 1, size.max);
    std::map<std::string, std::size_t> indices;
    std::vector<std::vector<NodeId>> rules;  // [value, place].
    for (std::size_t place = 0; place < num_places; ++place) {
      for (const Shape& item : reader_.shapes_of(terms_of_item(shape, place))) {
        const auto listed = every_value(item);
        if (!listed) return std::nullopt;
        for (const json::value* value : *listed) {
          builder_.spend(item.weight() + static_cast<std::int64_t>(num_places));
          Shape one = item;
          one.keep_values({value, 1});
          const auto [index, is_new] = indices.try_emplace(key_of_value(*value), rules.size());
          if (is_new) rules.emplace_back(num_places, fail_node);
          const NodeId own = values({&one, 1});
          NodeId& rule = rules[index->second][place];
          rule = builder_.fork(rule, own);
        }
      }
    }
    if (JsonLists::can_permute(rules.size(), size)) {
      return lists_.in_any_order(rules.size(), size, [&](std::size_t value, std::size_t place) {
        return rules[value][std::min(place, num_places - 1)];
      });
    }
    if (num_places > 1) return std::nullopt;
    document_.omit(
        *shape.unique_items,
        fmt::format(R"("uniqueItems" keeps {} values in the order of their list)", rules.size()));
    std::vector<ListEntry> entries;
    entries.reserve(rules.size());
    for (const std::vector<NodeId>& rule : rules) entries.push_back({rule[0]});
    return lists_.in_order('[', entries, fail_node, size);
  }

  /// Not a rule, but a list that holds all the values of the shape, if a short one does.
  std::optional<std::vector<const json::value*>> every_value(const Shape& shape) {
    std::vector<const json::value*> listed;
    if (shape.values) {
      for (const auto& [key, value] : *shape.values) listed.push_back(value);
      std::ranges::sort(listed);  // They lie in one array, so this is the order of the `enum`.
      return listed;
    }
    const Types types = shape.written_types();
    if ((types & ~(type::null | type::boolean | type::integer)) != 0) return std::nullopt;
    const auto add = [&](json::value value) {
      listed.push_back(&made_values_.emplace_back(std::move(value)));
    };
    if ((types & type::integer) != 0) {
      const long double first = std::ceil(shape.range.min);
      const long double last = std::floor(shape.range.max);
      if (std::max(std::abs(first), std::abs(last)) > 0x1p53L ||
          last - first >= max_listed_integers)
        return std::nullopt;
      for (auto number = static_cast<std::int64_t>(first); number <= last; ++number) add(number);
    }
    if ((types & type::null) != 0) add(nullptr);
    for (const bool truth : {false, true}) {
      if ((types & type::boolean) != 0) add(truth);
    }
    return listed;
  }

  NodeId objects(const Shape& shape) {
    const std::optional<NodeId> allowed = allowed_names(shape);
    const std::set<std::string_view> absent(shape.absent.begin(), shape.absent.end());
    std::map<std::string_view, std::size_t> places;
    std::vector<ListEntry> members;
    const auto place_of = [&](std::string_view name) {
      builder_.spend(1 + std::ssize(name) / 64);
      const auto [place, is_new] = places.try_emplace(name, members.size());
      if (!is_new) return place->second;
      const bool is_allowed =
          !absent.contains(name) && (!allowed || has_text(builder_, *allowed, name));
      members.push_back({is_allowed ? named_member(shape, name) : fail_node});
      return place->second;
    };
    for (const std::string_view name : shape.declared) place_of(name);
    for (const std::string_view name : shape.required) {
      const std::size_t place = place_of(name);
      members[place].is_required = true;
    }
    for (const auto& [name, needed] : shape.dependencies) {
      const std::size_t place = place_of(name);
      const std::size_t need = place_of(needed);
      members[place].needs.push_back(need);
    }
    const auto num_named = std::ranges::count_if(
        members, [](const ListEntry& member) { return member.rule != fail_node; });
    std::vector<std::string_view> taken(absent.begin(), absent.end());
    for (const auto& [name, place] : places) taken.emplace_back(name);
    const NodeId other = other_member(shape, taken, allowed, shape.num_properties.min > num_named);
    if (other != fail_node && shape.num_properties.min > num_named + 1)
      omit_min_properties(shape, num_named + 1);
    if (other != fail_node || num_named == 0 || !gets_unlisted_last(shape, members))
      return lists_.in_order('{', members, other, shape.num_properties);
    static const json::value scalar{{"type", json::array{"string", "number", "boolean", "null"}}};
    const NodeId unlisted = other_member(shape, taken, allowed, /*needs_others=*/true, &scalar);
    const auto& [name, place] = *std::ranges::max_element(places, {}, [&](const auto& entry) {
      return std::pair(members[entry.second].rule != fail_node, entry.second);
    });
    const NodeId value = property_value(patterns_.terms_of_property(shape, name), name);
    members[place].rule =
        syntax_.name(name, builder_.call(value, lists_.then_at_most_one(unlisted)));
    return lists_.in_order('{', members, fail_node, shape.num_properties);
  }

  /// A schema with a `$schema` was written for validators, which allow unlisted properties. But a
  /// model which has not seen the schema would go on making them up. So it gets just one scalar,
  /// after the last listed property, and none where the schema requires all that it lists.
  bool gets_unlisted_last(const Shape& shape, std::span<const ListEntry> members) const {
    return document_.names_draft() && !shape.mentions_additional_properties &&
           shape.num_properties.max == unbounded &&
           !std::ranges::all_of(members, &ListEntry::is_required);
  }

  void omit_min_properties(const Shape& shape, std::int64_t most) {
    for (const json::value* bound : shape.values_of("minProperties")) {
      if (number_of(*bound) <= most) continue;
      document_.omit(*bound,
                     fmt::format(R"("minProperties" is supported up to {}, one more than the )"
                                 "properties named, got {}",
                                 most, to_json_text(*bound)));
    }
  }

  /// Not a rule, but the deterministic texts that `propertyNames` allows, if there is one.
  std::optional<NodeId> allowed_names(const Shape& shape) {
    if (shape.property_names.empty()) return std::nullopt;
    static const json::value any_string{{"type", "string"}};
    const auto [place, is_new] = allowed_names_.try_emplace(shape.property_names);
    if (!is_new) return place->second;
    Terms terms{{&any_string}};
    terms.insert(terms.end(), shape.property_names.begin(), shape.property_names.end());
    NodeId texts = fail_node;
    for (const Shape& name : reader_.shapes_of(terms)) {
      if (name.written_types() != 0) texts = builder_.fork(texts, scalars_.names(name));
    }
    return place->second = determinize(builder_, texts);
  }

  NodeId named_member(const Shape& shape, std::string_view name) {
    const NodeId value = property_value(patterns_.terms_of_property(shape, name), name);
    const auto [place, is_new] = members_.try_emplace({name, value});
    if (is_new) place->second = syntax_.name(name, builder_.call(value, finish_node));
    return place->second;
  }

  /// A schema that lists its properties, or patterns for them, gets no others unless it asks for
  /// them or `needs_others`. Their values also satisfy `narrower`, if it is given.
  NodeId other_member(const Shape& shape, std::span<const std::string_view> taken,
                      std::optional<NodeId> allowed, bool needs_others,
                      const json::value* narrower = nullptr) {
    const std::vector<NameGroup>& groups = name_groups(shape.values_of("patternProperties"));
    const bool asks_for_others = shape.mentions_additional_properties || needs_others;
    std::optional<NodeId> untaken;
    NodeId ways = fail_node;
    for (const NameGroup& group : groups) {
      const bool is_unbidden = group.patterns.empty() && (shape.lists_properties || group.texts);
      if (is_unbidden && !asks_for_others) continue;
      builder_.spend(std::ssize(shape.containers));
      Terms terms = shape.terms_of_property(std::nullopt, [&](const auto& entry) {
        builder_.spend(1);
        return group.patterns.contains(entry.key()) ? SchemaPatterns::match_of(entry.key())
                                                    : NameMatch::no;
      });
      if (narrower != nullptr) terms.push_back({narrower});
      const NodeId value = property_value(terms, std::nullopt);
      if (value == fail_node) continue;
      const NodeId rest = syntax_.colon(builder_.call(value, finish_node));
      std::optional<NodeId> texts = group.texts;
      const auto keep = [&](NodeId some) {
        texts = texts ? intersect(builder_, *texts, some) : some;
      };
      if (allowed) keep(*allowed);
      if (!untaken && !taken.empty()) untaken = none_of(builder_, {taken.begin(), taken.end()});
      if (untaken) keep(*untaken);
      ways = builder_.fork(ways, syntax_.other_name(texts, rest));
    }
    return ways;
  }

  const std::vector<NameGroup>& name_groups(const std::vector<const json::value*>& tables) {
    const auto [place, is_new] = name_groups_.try_emplace(tables);
    std::vector<NameGroup>& groups = place->second;
    if (!is_new) return groups;
    groups.push_back({std::nullopt, {}});
    // Patterns without anchors overlap in every combination.
    std::size_t max_groups = 8;
    for (const json::value* table : tables) {
      for (const auto& entry : table->get_object()) {
        const NodeId inside = patterns_.matching(entry.key(), entry.value());
        const NodeId outside = patterns_.not_matching(entry.key(), entry.value());
        std::vector<NameGroup> finer;
        const auto add = [&](NameGroup group, NodeId some) {
          builder_.spend(1 + std::ssize(group.patterns));
          group.texts = group.texts ? common_texts(builder_, *group.texts, some) : some;
          if (group.texts != fail_node) finer.push_back(std::move(group));
        };
        for (NameGroup& group : groups) {
          add(group, outside);
          group.patterns.insert(entry.key());
          add(std::move(group), inside);
        }
        if (finer.size() > ++max_groups) {
          std::ranges::stable_sort(finer, {},
                                   [](const NameGroup& group) { return group.patterns.size(); });
          finer.resize(max_groups);
          document_.omit(*table, "names that match several of these patterns are left out");
        }
        groups = std::move(finer);
      }
    }
    return groups;
  }

  Builder& builder_;
  SchemaDocument document_;
  SchemaPatterns patterns_{builder_, document_};
  SchemaReader reader_{builder_, document_, patterns_};
  JsonSyntax& syntax_;
  PropertyRules properties_;
  JsonScalars scalars_{builder_, syntax_, document_, patterns_};
  JsonLists lists_{builder_, syntax_};
  std::map<Terms, NodeId> rules_;
  std::deque<std::map<Terms, NodeId>::const_iterator> pending_;
  std::map<std::pair<std::string_view, NodeId>, NodeId> members_;  ///< By their name and value.
  std::map<Terms, NodeId> allowed_names_;
  std::map<std::vector<const json::value*>, std::vector<NameGroup>> name_groups_;
  std::deque<json::value> made_values_;  ///< Those that the schema allows but does not spell out.
};

json::value parse_schema(std::string_view text, int max_nesting) {
  try {
    return parse_json(text, max_nesting, "--max-nesting");
  } catch (const JsonError& error) {
    throw GrammarError(fmt::format("the schema is not valid JSON: {}", error.what()));
  }
}

}  // namespace

NodeId texts_satisfying(Builder& builder, std::string_view schema, Omissions& omissions) {
  const json::value root = parse_schema(schema, builder.max_nesting());
  JsonSyntax syntax(builder);
  return SchemaCompiler(builder, root, syntax, omissions).compile({{&root}});
}

SchemaRules schema_rules(Builder& builder, const json::value& root, JsonSyntax& syntax,
                         Omissions& omissions, PropertyRules properties) {
  return std::bind_front(
      &SchemaCompiler::compile,
      std::make_shared<SchemaCompiler>(builder, root, syntax, omissions, std::move(properties)));
}

}  // namespace troupe::grammar
