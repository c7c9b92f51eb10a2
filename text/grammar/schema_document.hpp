// A whole JSON Schema: where its references lead, and how to point at one of its parts.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include <boost/json/fwd.hpp>

#include "text/grammar/builder.hpp"
#include "text/grammar/json_schema.hpp"
#include "text/grammar/shape.hpp"

namespace troupe::grammar {

/// Every method may throw GrammarError, which names the keyword and its place.
class SchemaDocument {
 public:
  /// `builder` keeps the budget.
  SchemaDocument(Builder& builder, const boost::json::value& root, Omissions& omissions);

  /// Checks that it is a schema, and that `depth` references and alternatives are not too many.
  void enter(const boost::json::value& schema, int depth) const;
  /// `Shape::narrow`, within the budget.
  void apply(const boost::json::value& schema, Shape& shape) const;
  const boost::json::array& list(const boost::json::value& schema, std::string_view keyword) const;

  /// Of its `$ref`. Null if it has none, or one that leaves the document.
  const boost::json::value* target_of(const boost::json::value& schema);
  /// The schema itself or, if it does nothing but refer to another, that one.
  const boost::json::value& resolve(const boost::json::value& schema);
  /// Up to draft 7, a validator reads nothing beside a `$ref`.
  bool is_only_a_reference(const boost::json::value& schema) const;
  /// Whether a validator for the document's draft reads a keyword that came with `draft`.
  bool has_draft(int draft) const { return draft_ >= draft; }
  /// Whether the root has a `$schema`.
  bool names_draft() const;

  // In these two, `place` is a part of the root.

  [[noreturn]] void fail(const boost::json::value& place, std::string_view fault) const;
  /// Records why some valid values will not be written.
  void omit(const boost::json::value& place, std::string_view cause);

 private:
  /// The root, or an inner schema with an id of its own.
  struct Resource {
    std::string_view address;
    const boost::json::value* schema = nullptr;
  };

  void index(const boost::json::value& schema, Resource base);
  Resource identify(const boost::json::value& schema, Resource base);
  const boost::json::value* find(const boost::json::value& schema, std::string_view reference);
  std::string with_place(const boost::json::value& place, std::string_view text) const;

  Builder& builder_;
  const boost::json::value& root_;
  Omissions& omissions_;
  int draft_;  ///< 3 to 7, or the year.
  std::map<std::string, const boost::json::value*, std::less<>> by_address_;
  std::map<const boost::json::value*, Resource> bases_;  ///< Of the schemas with a `$ref`.
  std::map<const boost::json::value*, const boost::json::value*> targets_;
  std::set<const boost::json::value*> omitted_;
};

/// The member of an object, if it is one and the member is a string.
const boost::json::string* string_at(const boost::json::value* object, std::string_view key);

}  // namespace troupe::grammar
