#include "text/grammar/schema_reader.hpp"

#include <algorithm>
#include <array>
#include <iterator>
#include <ranges>
#include <utility>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "core/support/json.hpp"

namespace troupe::grammar {
namespace {

namespace json = boost::json;

/// Each with the types that it speaks of. A keyword that no draft defines asks nothing of a value.
constexpr std::array<std::pair<std::string_view, Types>, 3> unsupported_keywords{
    {{"$dynamicRef", type::any}, {"$recursiveRef", type::any}, {"contains", type::array}}};

Shapes just(Shape shape) {
  Shapes shapes;
  shapes.push_back(std::move(shape));
  return shapes;
}

void append(Shapes& shapes, Shapes more) {
  std::ranges::move(more, std::back_inserter(shapes));
}

bool is_empty_shape(const Shape& shape) {
  return shape.types == 0;
}

}  // namespace

Shapes SchemaReader::shapes_of(const Terms& terms) {
  Shapes shapes(1);
  for (const auto [operand, relation] : terms) {
    if (relation == Term::Relation::satisfies) {
      shapes = narrow(std::move(shapes), *operand, 0);
      continue;
    }
    for (Shape& shape : shapes) {
      if (relation == Term::Relation::violates) {
        builder_.spend(1);
        shape.duties.push_back({.kind = Duty::Kind::violate, .schema = operand});
      } else {
        builder_.spend(1 + std::ssize(to_json_text(*operand)) / 8);
        shape.keep_values({operand, 1});
      }
    }
  }
  Shapes settled;
  for (Shape& shape : shapes) append(settled, settle(std::move(shape)));
  return settled;
}

Shapes SchemaReader::narrow(Shapes shapes, const json::value& schema, int depth) {
  document_.enter(schema, depth);
  if (schema.is_bool()) return schema.get_bool() ? std::move(shapes) : Shapes();
  const json::object& keywords = schema.get_object();
  for (Shape& shape : shapes) read_own_keywords(shape, schema, depth);
  std::erase_if(shapes, is_empty_shape);
  if (keywords.contains("$ref")) {
    const json::value* target = document_.target_of(schema);
    shapes = target == nullptr ? Shapes() : narrow(std::move(shapes), *target, depth + 1);
  }
  if (keywords.contains("allOf")) {
    for (const json::value& part : document_.list(schema, "allOf"))
      shapes = narrow(std::move(shapes), part, depth + 1);
  }
  for (const char* keyword : {"anyOf", "oneOf"}) {
    if (keywords.contains(keyword)) shapes = branch(shapes, schema, keyword, depth);
  }
  if (keywords.contains("unevaluatedProperties")) {
    const auto is_open = [](const Shape::Scope& scope) { return !scope.end; };
    for (Shape& shape : shapes)
      std::find_if(shape.scopes.rbegin(), shape.scopes.rend(), is_open)->end =
          shape.containers.size();
  }
  return shapes;
}

void SchemaReader::read_own_keywords(Shape& shape, const json::value& schema, int depth) {
  const json::object& keywords = schema.get_object();
  if (const json::value* unevaluated = keywords.if_contains("unevaluatedProperties"))
    shape.scopes.push_back({unevaluated, shape.containers.size()});
  document_.apply(schema, shape);
  for (const auto& [keyword, types] : unsupported_keywords) {
    if (!keywords.contains(keyword) || (shape.types & types) == 0) continue;
    document_.omit(schema, fmt::format("the keyword {} is not supported", quote(keyword)));
    shape.writable &= ~types;
  }
  if (const json::value* negated = keywords.if_contains("not")) {
    if (*negated == json::object() || *negated == true) shape.types = 0;
    shape.duties.push_back({Duty::Kind::violate, negated, depth + 1});
  }
  if (keywords.contains("if") && (keywords.contains("then") || keywords.contains("else")))
    shape.duties.push_back({Duty::Kind::condition, &schema, depth + 1});
  for (const char* keyword : {"dependencies", "dependentSchemas"}) {
    if (!keywords.contains(keyword)) continue;
    for (const auto& entry : keywords.at(keyword).get_object()) {
      builder_.spend(1);
      if (!entry.value().is_array())
        shape.duties.push_back({Duty::Kind::dependency, &entry.value(), depth + 1, 0, entry.key()});
    }
  }
}

Shapes SchemaReader::branch(const Shapes& shapes, const json::value& schema,
                            std::string_view keyword, int depth) {
  // Pydantic needs the tag of a union even where its schema gives it a default.
  const json::string* tag =
      string_at(schema.get_object().if_contains("discriminator"), "propertyName");
  const json::array& alternatives = document_.list(schema, keyword);
  Shapes all;
  for (const Shape& shape : shapes) {
    for (std::size_t index = 0; index < alternatives.size(); ++index) {
      builder_.spend(shape.weight());
      Shape own = shape;
      if (tag != nullptr) own.required.emplace_back(*tag);
      if (keyword == "oneOf")
        own.duties.push_back({Duty::Kind::only_one, &schema.at(keyword), depth + 1, index});
      append(all, narrow(just(std::move(own)), alternatives[index], depth + 1));
    }
  }
  return all;
}

Shapes SchemaReader::settle(Shape shape) {
  shape.types = shape.written_types();
  if (is_empty_shape(shape)) return {};
  // A chain of conditions on one tag has a case for each of them.
  const std::size_t limit = max_cases + 2 * shape.duties.size();
  Shapes settled;
  for (Shapes open = just(std::move(shape)); !open.empty();) {
    Shapes next;
    Duty duty;
    for (Shape& each : open) {
      builder_.spend(1 + std::ssize(each.duties) / 64);
      if (each.duties.empty()) {
        settled.push_back(std::move(each));
        continue;
      }
      duty = each.duties.front();
      each.duties.erase(each.duties.begin());
      append(next, discharge(std::move(each), duty));
    }
    if (duty.schema == nullptr) break;
    keep_first(limit, next, *duty.schema);
    if (next.empty() && settled.empty() && !is_probing_) {
      if (duty.kind == Duty::Kind::only_one) {
        document_.omit(duty.schema->at(duty.chosen),
                       R"(no value is sure to satisfy this schema of a "oneOf" and no other)");
      } else {
        document_.omit(*duty.schema, duty.kind == Duty::Kind::violate
                                         ? "no value is sure to fail a schema that it must fail"
                                         : "no value is sure to meet this condition");
      }
    }
    open = std::move(next);
  }
  return settled;
}

Shapes SchemaReader::discharge(Shape shape, const Duty& duty) {
  if (duty.kind == Duty::Kind::violate)
    return exclude(just(std::move(shape)), *duty.schema, duty.depth);
  if (duty.kind == Duty::Kind::condition) return decide(std::move(shape), *duty.schema, duty.depth);
  if (duty.kind == Duty::Kind::only_one) {
    const json::array& alternatives = duty.schema->get_array();
    const auto rivals = outlines_.candidates(shape, alternatives, duty.depth);
    Shapes shapes = just(std::move(shape));
    for (const std::size_t rival : rivals) {
      if (rival != duty.chosen)
        shapes = exclude(std::move(shapes), alternatives[rival], duty.depth);
    }
    return shapes;
  }
  builder_.spend(shape.weight());
  Shapes shapes(2, shape);
  shapes[0].absent.push_back(duty.name);
  shapes[0].drop_empty_types();
  shapes[1].types &= type::object;
  shapes[1].required.push_back(duty.name);
  shapes[1].drop_empty_types();
  Shapes present = narrow(just(std::move(shapes[1])), *duty.schema, duty.depth);
  shapes.pop_back();
  append(shapes, std::move(present));
  std::erase_if(shapes, is_empty_shape);
  return shapes;
}

Shapes SchemaReader::decide(Shape shape, const json::value& schema, int depth) {
  const json::value& test = schema.at("if");
  const auto follow = [&](Shapes shapes, std::string_view keyword) {
    const json::value* next = schema.get_object().if_contains(keyword);
    return next == nullptr || shapes.empty() ? std::move(shapes)
                                             : narrow(std::move(shapes), *next, depth);
  };
  const Shape& outline = outlines_.of(test, depth);
  if (outlines_.overlap(shape, outline) == 0) return follow(just(std::move(shape)), "else");
  builder_.spend(shape.weight());
  Shapes passing = narrow(just(shape), test, depth);
  for (Shape& each : passing) {
    each.lists_properties = shape.lists_properties;  // A test is no list of what to write.
    const auto is_impossible = [&](std::string_view name) {
      builder_.spend(std::ssize(each.required) / 16);
      return each.requires_property(name) && !can_have(each, name);
    };
    each.drop_empty_types();
    if (std::ranges::any_of(outline.declared, is_impossible)) each.types &= ~type::object;
  }
  std::erase_if(passing, is_empty_shape);
  Shapes shapes = follow(std::move(passing), "then");
  append(shapes, follow(exclude(just(std::move(shape)), test, depth), "else"));
  return shapes;
}

void SchemaReader::keep_first(std::size_t count, Shapes& shapes, const json::value& place) {
  if (shapes.size() <= count) return;
  shapes.resize(count);
  if (!is_probing_)
    document_.omit(place, fmt::format("only the first {} cases are followed", count));
}

/// It looks one level down.
bool SchemaReader::can_have(const Shape& shape, std::string_view name) {
  Terms terms = patterns_.terms_of_property(shape, name);
  for (Term& term : terms) {
    if (term.relation != Term::Relation::equals) term.operand = &document_.resolve(*term.operand);
  }
  builder_.spend(std::ssize(terms));
  if (terms.size() > 1 && terms.back().relation == Term::Relation::violates &&
      std::ranges::count(terms, Term{terms.back().operand}) > 0)
    return false;
  if (is_probing_) return true;
  const auto [place, is_new] = probed_.try_emplace(std::move(terms));
  if (is_new) {
    is_probing_ = true;
    place->second = !shapes_of(place->first).empty();
    is_probing_ = false;
  }
  return place->second;
}

}  // namespace troupe::grammar
