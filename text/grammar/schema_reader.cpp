#include "text/grammar/schema_reader.hpp"

#include <algorithm>
#include <charconv>
#include <iterator>
#include <optional>
#include <string>
#include <utility>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "core/support/json.hpp"
#include "core/support/percent_decode.hpp"
#include "text/grammar/error.hpp"

namespace troupe::grammar {
namespace {

namespace json = boost::json;

/// The JSON pointer that leads from `from` to `target`.
std::optional<std::string> pointer_to(const json::value& target, const json::value& from) {
  if (&from == &target) return "";
  if (const json::object* object = from.if_object()) {
    for (const auto& member : *object) {
      if (const auto rest = pointer_to(target, member.value()))
        return "/" + std::string(member.key()) + *rest;
    }
  } else if (const json::array* array = from.if_array()) {
    for (std::size_t index = 0; index < array->size(); ++index) {
      if (const auto rest = pointer_to(target, (*array)[index]))
        return fmt::format("/{}{}", index, *rest);
    }
  }
  return std::nullopt;
}

const json::string* string_at(const json::value* object, std::string_view key) {
  if (object == nullptr || !object->is_object()) return nullptr;
  const json::value* found = object->get_object().if_contains(key);
  return found == nullptr ? nullptr : found->if_string();
}

/// Some keywords are read whole, and may leave nothing of their size in the shape.
std::int64_t work_of_reading(const json::object& keywords) {
  std::size_t work = keywords.size();
  for (const char* name : {"const", "enum", "type"}) {
    if (const json::value* value = keywords.if_contains(name))
      work += to_json_text(*value).size() / 8;
  }
  return static_cast<std::int64_t>(work);
}

}  // namespace

std::vector<Shape> SchemaReader::shapes_of(const Schemas& schemas) {
  Shapes shapes(1);
  for (const json::value* schema : schemas) shapes = narrow(std::move(shapes), *schema, 0);
  return shapes;
}

SchemaReader::Shapes SchemaReader::narrow(Shapes shapes, const json::value& schema, int depth) {
  builder_.spend(1);
  if (schema.is_bool()) return schema.get_bool() ? std::move(shapes) : Shapes();
  if (!schema.is_object()) fail(schema, "a schema must be an object or a boolean");
  if (depth > builder_.max_nesting()) {
    fail(schema, fmt::format("references and alternatives nest deeper than the limit of {} "
                             "(--max-nesting)",
                             builder_.max_nesting()));
  }
  const json::object& keywords = schema.get_object();
  const json::string* id = string_at(&schema, "$id");
  if (id != nullptr && &schema != &root_ && !id->starts_with('#')) rebased_ = &schema;
  has_followed_reference_ |= keywords.contains("$ref");
  if (rebased_ != nullptr && has_followed_reference_)
    fail(*rebased_, R"(an inner "$id" is not supported in a schema that has a "$ref")");

  const std::int64_t work = shapes.empty() ? 0 : work_of_reading(keywords);
  for (Shape& shape : shapes) {
    builder_.spend(work);
    try {
      shape.narrow(keywords);
    } catch (const GrammarError& error) {
      fail(schema, error.what());
    }
    builder_.spend(shape.weight());
  }
  std::erase_if(shapes, [](const Shape& shape) { return shape.types == 0; });
  if (keywords.contains("$ref")) shapes = narrow(std::move(shapes), target_of(schema), depth + 1);
  if (keywords.contains("allOf")) {
    for (const json::value& part : list(schema, "allOf"))
      shapes = narrow(std::move(shapes), part, depth + 1);
  }
  for (const char* keyword : {"anyOf", "oneOf"}) {
    if (keywords.contains(keyword)) shapes = branch(shapes, schema, keyword, depth);
  }
  return shapes;
}

/// `oneOf` is `anyOf` where no value can satisfy two of its schemas.
SchemaReader::Shapes SchemaReader::branch(const Shapes& shapes, const json::value& schema,
                                          std::string_view keyword, int depth) {
  // Pydantic needs the tag of a union even where its schema gives it a default.
  const json::string* tag =
      string_at(schema.get_object().if_contains("discriminator"), "propertyName");
  Shapes all;
  for (Shape shape : shapes) {
    if (tag != nullptr && !is_comparing_properties_) shape.required.emplace_back(*tag);
    Shapes earlier;
    for (const json::value& alternative : list(schema, keyword)) {
      builder_.spend(shape.weight());
      Shapes own = narrow({shape}, alternative, depth + 1);
      if (keyword == "oneOf" && !is_comparing_properties_ && !keep_apart(earlier, own)) {
        fail(schema, R"(the keyword "oneOf" is supported only where its schemas differ in type, )"
                     R"(in their values or in a required property: use "anyOf")");
      }
      std::ranges::move(own, std::back_inserter(earlier));
    }
    std::ranges::move(earlier, std::back_inserter(all));
  }
  return all;
}

const json::array& SchemaReader::list(const json::value& schema, std::string_view keyword) const {
  const json::array* schemas = schema.get_object().at(keyword).if_array();
  if (schemas == nullptr || schemas->empty())
    fail(schema, quote(keyword) + " must be a list of schemas");
  return *schemas;
}

const json::value& SchemaReader::target_of(const json::value& schema) {
  const json::string* reference = string_at(&schema, "$ref");
  if (reference == nullptr) fail(schema, R"("$ref" must be a string)");
  const std::string_view address = *reference;
  builder_.spend(std::ssize(address) / 16);
  if (address != "#" && !address.starts_with("#/"))
    fail(schema,
         R"("$ref" must point into this schema, as "#/$defs/Name" does, got )" + quote(address));
  json::error_code error;
  const json::value* target = root_.find_pointer(percent_decode(address.substr(1)), error);
  if (target == nullptr) fail(schema, R"("$ref" points to nothing: )" + quote(address));
  return *target;
}

/// Whether nothing that is written for one shape satisfies the other. Keywords that come later may
/// call for other types, so shapes that overlap are held to those that they would write now.
bool SchemaReader::keep_apart(Shapes& first, Shapes& second) {
  for (Shape& left : first) {
    for (Shape& right : second) {
      const Types common = overlap(left, right);
      if (common == 0) continue;
      if ((common & (left.written_types() | right.written_types())) != 0) return false;
      left.writable = left.written_types();
      right.writable = right.written_types();
    }
  }
  return true;
}

/// The types of the values that may have both shapes. It keeps a type where it cannot tell.
Types SchemaReader::overlap(const Shape& first, const Shape& second) {
  builder_.spend(1);
  const Types common = first.types & second.types;
  if (common != 0 && first.values && second.values &&
      (common & (type::array | type::object)) == 0) {
    builder_.spend(std::ssize(*first.values));
    const auto is_shared = [&](const auto& value) { return second.values->contains(value.first); };
    return std::ranges::any_of(*first.values, is_shared) ? common : 0;
  }
  const bool objects_differ = (common & type::object) != 0 && differ_in_a_property(first, second);
  return objects_differ ? common & ~type::object : common;
}

/// It looks one level into objects.
bool SchemaReader::differ_in_a_property(const Shape& first, const Shape& second) {
  if (is_comparing_properties_ || first.name_pattern || second.name_pattern) return false;
  const auto tells_apart = [&](std::string_view name) {
    // The name is looked up in each schema of both.
    builder_.spend((std::ssize(first.containers) + std::ssize(second.containers)) *
                   (1 + std::ssize(name) / 64));
    return are_apart(shapes_of(first.schemas_of_property(name)),
                     shapes_of(second.schemas_of_property(name)));
  };
  is_comparing_properties_ = true;
  const bool is_told = std::ranges::any_of(first.required, tells_apart) ||
                       std::ranges::any_of(second.required, tells_apart);
  is_comparing_properties_ = false;
  return is_told;
}

bool SchemaReader::are_apart(const Shapes& first, const Shapes& second) {
  return std::ranges::all_of(first, [&](const Shape& left) {
    return std::ranges::all_of(second,
                               [&](const Shape& right) { return overlap(left, right) == 0; });
  });
}

void SchemaReader::fail(const json::value& place, std::string_view fault) const {
  throw GrammarError(
      fmt::format("{}, at {}", fault, quote("#" + pointer_to(place, root_).value())));
}

}  // namespace troupe::grammar
