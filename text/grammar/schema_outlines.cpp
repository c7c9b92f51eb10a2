#include "text/grammar/schema_outlines.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include <boost/json/value.hpp>

namespace troupe::grammar {

namespace json = boost::json;

const Shape& SchemaOutlines::of(const json::value& schema, int depth) {
  if (const auto known = outlines_.find(&schema); known != outlines_.end()) return known->second;
  Shape outline;
  add(outline, schema, depth);
  return outlines_[&schema] = std::move(outline);
}

const Shape& SchemaOutlines::own_keywords(const json::value& schema) {
  const auto [place, is_new] = own_keywords_.try_emplace(&schema);
  if (is_new) apply_known(schema, place->second);
  return place->second;
}

void SchemaOutlines::apply_known(const json::value& schema, Shape& shape) {
  if (document_.is_only_a_reference(schema)) return;
  const Types types = shape.types;
  const auto values = shape.values;
  document_.apply(schema, shape);
  if (!document_.has_draft(6) && schema.get_object().contains("const")) {
    shape.types = types;
    shape.values = values;
  }
}

void SchemaOutlines::add(Shape& outline, const json::value& schema, int depth) {
  document_.enter(schema, depth);
  if (schema.is_bool()) {
    if (!schema.get_bool()) outline.types = 0;
    return;
  }
  apply_known(schema, outline);
  if (const json::value* target = document_.target_of(schema)) add(outline, *target, depth + 1);
  if (document_.is_only_a_reference(schema)) return;
  if (schema.get_object().contains("allOf")) {
    for (const json::value& part : document_.list(schema, "allOf")) add(outline, part, depth + 1);
  }
  for (const char* keyword : {"anyOf", "oneOf"}) {
    if (!schema.get_object().contains(keyword)) continue;
    Types types = 0;
    for (const json::value& alternative : document_.list(schema, keyword)) {
      builder_.spend(1);
      types |= of(alternative, depth + 1).types;
    }
    outline.types &= types;
  }
}

Types SchemaOutlines::overlap(const Shape& first, const Shape& second, int levels) {
  builder_.spend(1);
  Types common = first.types & second.types;
  if (common != 0 && first.values && second.values) {
    const bool is_first_fewer = first.values->size() < second.values->size();
    const Values& fewer = *(is_first_fewer ? first : second).values;
    const Values& more = *(is_first_fewer ? second : first).values;
    builder_.spend(std::ssize(fewer) / 2);
    Types shared = 0;
    for (const auto& [key, value] : fewer) shared |= more.contains(key) ? type_of(*value) : 0;
    common &= shared;
  }
  if ((common & type::string) != 0 && !first.patterns.empty() && !second.patterns.empty() &&
      patterns_.are_apart(*first.patterns[0], *second.patterns[0]))
    common &= ~type::string;
  if ((common & type::object) != 0 && levels > 0 &&
      (differ_in_a_property(first, second, levels) || differ_in_a_property(second, first, levels)))
    common &= ~type::object;
  return common;
}

/// Among those that the first requires.
bool SchemaOutlines::differ_in_a_property(const Shape& first, const Shape& second, int levels) {
  return std::ranges::any_of(first.required, [&](std::string_view name) {
    builder_.spend(std::ssize(second.absent) / 8);
    if (std::ranges::count(second.absent, name) > 0) return true;
    const std::vector<const Shape*> own = of_property(first, name);
    return std::ranges::any_of(of_property(second, name), [&](const Shape* other) {
      return other->types == 0 || std::ranges::any_of(own, [&](const Shape* one) {
               return overlap(*one, *other, levels - 1) == 0;
             });
    });
  });
}

/// The outlines of some of the schemas that are sure to apply to it.
std::vector<const Shape*> SchemaOutlines::of_property(const Shape& shape, std::string_view name) {
  builder_.spend((1 + std::ssize(shape.containers) / 2) * (1 + std::ssize(name) / 64));
  std::vector<const Shape*> outlines;
  for (const json::object* schema : shape.containers) {
    const json::value* table = schema->if_contains("properties");
    const json::value* found = table == nullptr ? nullptr : table->get_object().if_contains(name);
    if (found == nullptr && !schema->contains("patternProperties"))
      found = schema->if_contains("additionalProperties");
    if (found != nullptr) outlines.push_back(&of(document_.resolve(*found), 0));
  }
  return outlines;
}

/// The shortest list that holds all its values, if there is one.
const Values* SchemaOutlines::values_of_property(const Shape& shape, std::string_view name) {
  const Values* fewest = nullptr;
  for (const Shape* outline : of_property(shape, name)) {
    if (outline->values && (fewest == nullptr || outline->values->size() < fewest->size()))
      fewest = outline->values.get();
  }
  return fewest;
}

const SchemaOutlines::Index& SchemaOutlines::index_of(const json::array& alternatives, int depth) {
  const auto [place, is_new] = indices_.try_emplace(&alternatives);
  Index& index = place->second;
  if (!is_new) return index;
  const Shape& first = of(alternatives.front(), depth);
  const Shape& last = of(alternatives.back(), depth);
  const auto tag = std::ranges::find_if(first.declared, [&](std::string_view name) {
    const Values* own = values_of_property(first, name);
    const Values* other = values_of_property(last, name);
    return own != nullptr && other != nullptr && !own->empty() &&
           !other->contains(own->begin()->first);
  });
  if (tag != first.declared.end()) index.tag = *tag;
  const auto file = [&](Lookup& lookup, const Values* values, std::size_t at) {
    if (values == nullptr) return lookup.unlisted.push_back(at);
    builder_.spend(std::ssize(*values));
    for (const auto& [key, value] : *values) lookup.listed[key].push_back(at);
  };
  for (std::size_t at = 0; at < alternatives.size(); ++at) {
    const Shape& outline = of(alternatives[at], depth);
    file(index.by_value, outline.values.get(), at);
    if (index.tag) file(index.by_tag, values_of_property(outline, *index.tag), at);
  }
  return index;
}

std::vector<std::size_t> SchemaOutlines::candidates(const Shape& shape,
                                                    const json::array& alternatives, int depth) {
  const Index& index = index_of(alternatives, depth);
  const Values* values = shape.values.get();
  const bool is_tagged = values == nullptr && shape.types == type::object && index.tag &&
                         shape.requires_property(*index.tag);
  if (is_tagged) values = values_of_property(shape, *index.tag);
  if (values == nullptr) {
    std::vector<std::size_t> all(alternatives.size());
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  const Lookup& lookup = is_tagged ? index.by_tag : index.by_value;
  std::set<std::size_t> found(lookup.unlisted.begin(), lookup.unlisted.end());
  builder_.spend(std::ssize(*values));
  for (const auto& [key, value] : *values) {
    const auto places = lookup.listed.find(key);
    if (places == lookup.listed.end()) continue;
    builder_.spend(std::ssize(places->second) / 4);
    found.insert(places->second.begin(), places->second.end());
  }
  return {found.begin(), found.end()};
}

}  // namespace troupe::grammar
