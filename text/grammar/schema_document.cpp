#include "text/grammar/schema_document.hpp"

#include <algorithm>
#include <filesystem>
#include <optional>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "core/support/json.hpp"
#include "core/support/percent_decode.hpp"
#include "text/grammar/error.hpp"

namespace troupe::grammar {
namespace {

namespace json = boost::json;

/// They all go into one line.
constexpr std::size_t max_omissions = 8;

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

/// Some keywords are read whole, and may leave nothing of their size in the shape.
std::int64_t work_of_reading(const json::object& keywords) {
  std::size_t work = keywords.size();
  for (const char* name : {"const", "dependentRequired", "enum", "type"}) {
    if (const json::value* value = keywords.if_contains(name))
      work += to_json_text(*value).size() / 8;
  }
  for (const char* name : {"dependencies", "dependentSchemas"}) {
    const json::value* value = keywords.if_contains(name);
    if (value != nullptr && value->is_object()) work += value->get_object().size();
  }
  return static_cast<std::int64_t>(work);
}

int draft_of(const json::value& root) {
  const json::string* address = string_at(&root, "$schema");
  if (address == nullptr) return 2020;
  for (const int draft : {3, 4, 6, 7}) {
    if (address->find(fmt::format("draft-0{}", draft)) != json::string::npos) return draft;
  }
  return address->find("2019-09") != json::string::npos ? 2019 : 2020;
}

/// Resolves a relative address, which has no fragment. Nothing is ever fetched from one.
std::string join_address(std::string_view base, std::string_view address) {
  if (address.empty()) return std::string(base);
  if (address.find(':') < address.find('/')) return std::string(address);
  const std::size_t host = base.find("://");
  const std::size_t path = host == base.npos ? 0 : std::min(base.find('/', host + 3), base.size());
  const std::filesystem::path from(host != base.npos && path == base.size() ? "/"
                                                                            : base.substr(path));
  return std::string(base.substr(0, path)) +
         (from.parent_path() / address).lexically_normal().string();
}

/// A path is taken apart, where an empty address only copies the base.
std::int64_t work_of_joining(std::string_view base, std::string_view address) {
  return (std::ssize(base) + std::ssize(address)) / (address.empty() ? 16 : 2);
}

}  // namespace

const json::string* string_at(const json::value* object, std::string_view key) {
  if (object == nullptr || !object->is_object()) return nullptr;
  const json::value* found = object->get_object().if_contains(key);
  return found == nullptr ? nullptr : found->if_string();
}

SchemaDocument::SchemaDocument(Builder& builder, const json::value& root, Omissions& omissions)
    : builder_(builder), root_(root), omissions_(omissions), draft_(draft_of(root)) {
  by_address_[""] = &root;
  index(root, {"", &root});
}

bool SchemaDocument::names_draft() const {
  return string_at(&root_, "$schema") != nullptr;
}

void SchemaDocument::enter(const json::value& schema, int depth) const {
  builder_.spend(1);
  if (schema.is_bool()) return;
  if (!schema.is_object()) fail(schema, "a schema must be an object or a boolean");
  if (depth > builder_.max_nesting()) {
    fail(schema, fmt::format("references and alternatives nest deeper than the limit of {} "
                             "(--max-nesting)",
                             builder_.max_nesting()));
  }
}

void SchemaDocument::apply(const json::value& schema, Shape& shape) const {
  builder_.spend(work_of_reading(schema.get_object()));
  shape.is_before_2020 = !has_draft(2020);
  try {
    shape.narrow(schema.get_object());
  } catch (const GrammarError& error) {
    fail(schema, error.what());
  }
  builder_.spend(shape.weight());
}

const json::array& SchemaDocument::list(const json::value& schema, std::string_view keyword) const {
  const json::array* schemas = schema.get_object().at(keyword).if_array();
  if (schemas == nullptr || schemas->empty())
    fail(schema, quote(keyword) + " must be a list of schemas");
  return *schemas;
}

/// Any keyword may hold schemas, since a reference can lead anywhere.
void SchemaDocument::index(const json::value& schema, Resource base) {
  static const std::set<std::string_view> hold_data{"const", "default", "enum", "examples"};
  static const std::set<std::string_view> hold_names{
      "$defs",     "definitions", "dependencies", "dependentSchemas", "patternProperties",
      "properties"};
  if (const json::array* schemas = schema.if_array()) {
    for (const json::value& each : *schemas) index(each, base);
  }
  if (!schema.is_object()) return;
  base = identify(schema, base);
  if (schema.get_object().contains("$ref")) bases_[&schema] = base;
  for (const auto& member : schema.get_object()) {
    if (hold_names.contains(member.key()) && member.value().is_object()) {
      for (const auto& named : member.value().get_object()) index(named.value(), base);
    } else if (!hold_data.contains(member.key())) {
      index(member.value(), base);
    }
  }
}

/// Records the schema's names, and gives the resource that it belongs to.
SchemaDocument::Resource SchemaDocument::identify(const json::value& schema, Resource base) {
  const auto record = [&](std::string address) -> std::string_view {
    builder_.spend(1 + std::ssize(address) / 4);
    return by_address_.try_emplace(std::move(address), &schema).first->first;
  };
  const json::string* id = string_at(&schema, has_draft(6) ? "$id" : "id");
  if (id != nullptr && (&schema == &root_ || !is_only_a_reference(schema))) {
    const std::string_view text = *id;
    const std::size_t hash = std::min(text.find('#'), text.size());
    builder_.spend(work_of_joining(base.address, text.substr(0, hash)));
    const std::string address = join_address(base.address, text.substr(0, hash));
    const bool has_fragment = hash + 1 < text.size();
    if (has_fragment) record(address + std::string(text.substr(hash)));
    if (hash > 0 && (!has_fragment || &schema == &root_)) base = {record(address), &schema};
  }
  if (const json::string* anchor = string_at(&schema, "$anchor"))
    record(fmt::format("{}#{}", base.address, std::string_view(*anchor)));
  return base;
}

const json::value* SchemaDocument::target_of(const json::value& schema) {
  if (!schema.is_object() || !schema.get_object().contains("$ref")) return nullptr;
  if (const auto known = targets_.find(&schema); known != targets_.end()) return known->second;
  const json::string* reference = string_at(&schema, "$ref");
  if (reference == nullptr) fail(schema, R"("$ref" must be a string)");
  return targets_[&schema] = find(schema, *reference);
}

const json::value* SchemaDocument::find(const json::value& schema, std::string_view reference) {
  const auto named = [&](std::string_view address) {
    const auto found = by_address_.find(address);
    return found == by_address_.end() ? nullptr : found->second;
  };
  const Resource base = bases_.try_emplace(&schema, Resource{"", &root_}).first->second;
  const std::size_t hash = std::min(reference.find('#'), reference.size());
  builder_.spend(work_of_joining(base.address, reference.substr(0, hash)) +
                 std::ssize(reference) / 16);
  const std::string address = join_address(base.address, reference.substr(0, hash));
  const json::value* resource = hash == 0 ? base.schema : named(address);
  if (resource == nullptr) {
    omit(schema,
         R"("$ref" must point into this schema, as "#/$defs/Name" does, got )" + quote(reference));
    return nullptr;
  }
  const std::string fragment =
      percent_decode(reference.substr(std::min(hash + 1, reference.size())));
  json::error_code error;
  const json::value* target = resource->find_pointer(fragment, error);
  if (target == nullptr) target = named(address + "#" + fragment);
  // Authors of draft 4 often meant an inner `id` as a label.
  if (target == nullptr && hash == 0 && !has_draft(6)) target = root_.find_pointer(fragment, error);
  if (target == nullptr) fail(schema, R"("$ref" points to nothing: )" + quote(reference));
  return target;
}

const json::value& SchemaDocument::resolve(const json::value& schema) {
  const auto says_no_more = [](const json::key_value_pair& member) {
    return member.key() == "$ref" || member.key() == "description" || member.key() == "title" ||
           member.key() == "default";
  };
  const json::value* target = target_of(schema);
  return target != nullptr && std::ranges::all_of(schema.get_object(), says_no_more) ? *target
                                                                                     : schema;
}

bool SchemaDocument::is_only_a_reference(const json::value& schema) const {
  return !has_draft(2019) && schema.get_object().contains("$ref");
}

std::string SchemaDocument::with_place(const json::value& place, std::string_view text) const {
  return fmt::format("{}, at {}", text, quote("#" + pointer_to(place, root_).value()));
}

void SchemaDocument::fail(const json::value& place, std::string_view fault) const {
  throw GrammarError(with_place(place, fault));
}

void SchemaDocument::omit(const json::value& place, std::string_view cause) {
  if (omissions_.size() > max_omissions || !omitted_.insert(&place).second) return;
  omissions_.push_back(omissions_.size() < max_omissions ? with_place(place, cause) : "and more");
}

}  // namespace troupe::grammar
