// The ways in which a value can be sure to fail a schema: what `not`, `oneOf` and `else` need.
#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include <boost/json/value.hpp>

#include "text/grammar/schema_reader.hpp"

namespace troupe::grammar {

namespace json = boost::json;

/// A value fails a schema if it fails one keyword, so each keyword adds its cases of the shape. One
/// that validators need not check, such as `format`, adds none. Nor does one that has no code here.
class SchemaReader::Violations {
 public:
  Violations(SchemaReader& reader, Shape shape, const json::value& schema, int depth)
      : reader_(reader), shape_(std::move(shape)), schema_(schema), depth_(depth) {}

  /// `common` has the types in which the shape may satisfy the schema.
  Shapes find(Types common) && {
    add(~common, [](Shape&) {});
    shape_.types &= common;
    omit_an_undeclared_property();
    if (shape_.types == 0) return std::move(cases_);
    if (!reader_.document_.is_only_a_reference(schema_)) {
      const Shape& own = reader_.outlines_.own_keywords(schema_);
      if (own.values) avoid(*own.values);
      break_scalar(own);
      if ((shape_.types & type::array) != 0) break_array(own);
      if ((shape_.types & type::object) != 0) break_object(own);
      break_applied_schemas();
    }
    if (const json::value* target = reader_.document_.target_of(schema_))
      take(reader_.exclude(copy(), *target, depth_ + 1));
    return std::move(cases_);
  }

 private:
  /// One case more than is kept lets the reader see that some were left out.
  bool is_full() const { return cases_.size() > max_cases; }

  Shapes copy() {
    reader_.builder_.spend(shape_.weight());
    return {shape_};
  }

  void take(Shapes shapes) { std::ranges::move(shapes, std::back_inserter(cases_)); }

  template <class Change>
  void add(Types types, Change change) {
    if ((shape_.types & types) == 0 || is_full()) return;
    reader_.builder_.spend(shape_.weight());
    Shape changed = shape_;
    changed.types &= types;
    change(changed);
    changed.drop_empty_types();
    if (changed.types != 0) cases_.push_back(std::move(changed));
  }

  /// An object loses next to nothing by never having a property that its list lacks, and then it
  /// needs no other case.
  void omit_an_undeclared_property() {
    if ((shape_.types & type::object) == 0 || !shape_.lists_properties) return;
    const std::set<std::string_view> names = own_names();
    for (const std::string_view name : reader_.outlines_.of(schema_, depth_).required) {
      if (names.contains(name)) continue;
      add(type::object, [&](Shape& shape) { shape.absent.push_back(name); });
      shape_.types &= ~type::object;
      return;
    }
  }

  std::set<std::string_view> own_names() {
    reader_.builder_.spend(shape_.weight());
    std::set<std::string_view> names(shape_.declared.begin(), shape_.declared.end());
    names.insert(shape_.required.begin(), shape_.required.end());
    return names;
  }

  void avoid(const Values& values) {
    add(type::any, [&](Shape& shape) {
      if (!shape.values) return avoid_unlisted(shape, values);
      Values kept;
      Types types = 0;
      for (const auto& [key, value] : *shape.values) {
        reader_.builder_.spend(1 + std::ssize(key) / 64);
        if (values.contains(key)) continue;
        kept.emplace_hint(kept.end(), key, value);
        types |= type_of(*value);
      }
      shape.values = std::make_shared<const Values>(std::move(kept));
      shape.types &= types;
    });
  }

  /// An array or an object is avoided by having more entries.
  void avoid_unlisted(Shape& shape, const Values& values) {
    for (const auto& [key, value] : values) {
      reader_.builder_.spend(1 + std::ssize(key) / 64);
      if (const json::array* array = value->if_array()) {
        shape.num_items.min = std::max(shape.num_items.min, static_cast<int>(array->size()) + 1);
      } else if (const json::object* object = value->if_object()) {
        shape.num_properties.min =
            std::max(shape.num_properties.min, static_cast<int>(object->size()) + 1);
      } else if (value->is_null()) {
        shape.types &= ~type::null;
      } else {
        shape.excluded.emplace(key, value);
      }
    }
  }

  void break_bounds(Types types, const Shape& own, Bounds Shape::* member) {
    const Bounds bounds = own.*member;
    if (bounds.min > 0) {
      add(types, [&](Shape& shape) {
        (shape.*member).max = std::min((shape.*member).max, bounds.min - 1);
      });
    }
    if (bounds.max < max_lower_bound) {
      add(types, [&](Shape& shape) {
        (shape.*member).min = std::max((shape.*member).min, bounds.max + 1);
      });
    }
  }

  void break_scalar(const Shape& own) {
    constexpr NumberRange all;
    if (own.range.min > all.min)
      add(type::number,
          [&](Shape& shape) { shape.range.lower_max(own.range.min, /*is_exclusive=*/true); });
    if (own.range.max < all.max)
      add(type::number,
          [&](Shape& shape) { shape.range.raise_min(own.range.max, /*is_exclusive=*/true); });
    if (own.multiple_of) add(type::fraction, [](Shape&) {});
    break_bounds(type::string, own, &Shape::length);
    for (const json::value* pattern : own.patterns)
      add(type::string, [&](Shape& shape) { shape.excluded_patterns.push_back(pattern); });
  }

  /// Of the items that share a schema, it is the first that fails.
  void break_array(const Shape& own) {
    break_bounds(type::array, own, &Shape::num_items);
    const json::object& keywords = schema_.get_object();
    if (keywords.contains("unevaluatedItems") ||
        (keywords.contains("prefixItems") && own.is_before_2020))
      return;
    for (std::size_t index = 0; index <= own.num_prefix_items && !is_full(); ++index) {
      for (const Term& term : own.terms_of_item(index)) {
        add(type::array, [&](Shape& shape) {
          shape.num_items.min = std::max(shape.num_items.min, static_cast<int>(index) + 1);
          shape.num_prefix_items = std::max(shape.num_prefix_items, index + 1);
          shape.item_terms.emplace_back(index, Term{term.operand, Term::Relation::violates});
        });
      }
    }
  }

  void break_object(const Shape& own) {
    for (const std::string_view name : own.required)
      add(type::object, [&](Shape& shape) { shape.absent.push_back(name); });
    break_bounds(type::object, own, &Shape::num_properties);
    std::set<std::string_view> seen;
    for (const auto* names :
         {&std::as_const(shape_).required, &std::as_const(shape_).declared, &own.declared}) {
      for (const std::string_view name : *names) {
        if (!is_full() && seen.insert(name).second) break_property(own, name);
      }
    }
  }

  void break_property(const Shape& own, std::string_view name) {
    reader_.builder_.spend(1);
    bool is_certain = true;
    const Terms terms = own.terms_of_property(name, [&](const json::key_value_pair& entry) {
      const NameMatch match = reader_.patterns_.match(name, entry);
      is_certain &= match != NameMatch::maybe;
      return match;
    });
    if (!is_certain) return;
    for (const Term& term : terms) {
      add(type::object, [&](Shape& shape) {
        if (!shape.requires_property(name)) shape.required.push_back(name);
        if (*term.operand != false)
          shape.property_terms.emplace_back(name, Term{term.operand, Term::Relation::violates});
        if (!reader_.can_have(shape, name)) shape.types = 0;
      });
    }
  }

  void break_applied_schemas() {
    const json::object& keywords = schema_.get_object();
    if (keywords.contains("allOf")) {
      for (const json::value& part : reader_.document_.list(schema_, "allOf")) {
        if (!is_full()) take(reader_.exclude(copy(), part, depth_ + 1));
      }
    }
    for (const char* keyword : {"anyOf", "oneOf"}) {
      if (!keywords.contains(keyword)) continue;
      Shapes shapes = copy();
      for (const json::value& alternative : reader_.document_.list(schema_, keyword))
        shapes = reader_.exclude(std::move(shapes), alternative, depth_ + 1);
      take(std::move(shapes));
    }
    if (const json::value* negated = keywords.if_contains("not"))
      take(reader_.narrow(copy(), *negated, depth_ + 1));
  }

  SchemaReader& reader_;
  Shape shape_;
  const json::value& schema_;
  int depth_;
  Shapes cases_;
};

Shapes SchemaReader::exclude(Shapes shapes, const json::value& schema, int depth) {
  document_.enter(schema, depth);
  if (schema.is_bool()) return schema.get_bool() ? Shapes() : std::move(shapes);
  Shapes cases;
  for (Shape& shape : shapes) {
    if (cases.size() > max_cases) break;
    const Types common = outlines_.overlap(shape, outlines_.of(schema, depth));
    if (common == 0) {
      cases.push_back(std::move(shape));
    } else {
      std::ranges::move(Violations(*this, std::move(shape), schema, depth).find(common),
                        std::back_inserter(cases));
    }
  }
  keep_first(max_cases, cases, schema);
  return cases;
}

}  // namespace troupe::grammar
