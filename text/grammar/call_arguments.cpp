#include "text/grammar/call_arguments.hpp"

#include <array>
#include <map>
#include <memory>
#include <string>

#include <boost/json/value.hpp>

#include "text/grammar/argument_spellings.hpp"
#include "text/grammar/markers.hpp"
#include "text/grammar/regex.hpp"
#include "text/grammar/regular.hpp"
#include "text/syntax/parameter_types.hpp"
#include "text/syntax/pattern.hpp"

namespace troupe::grammar {
namespace {

namespace json = boost::json;

struct TaggedType {
  ValueTypes bit;
  const char* name;
  const char* lookalikes;  ///< A pattern that holds every text which would be read as this type.
};

constexpr std::array<TaggedType, 5> tagged_types{{
    {value_type::null, "null", "null|None"},
    {value_type::boolean, "boolean", "[tT]rue|[fF]alse"},
    {value_type::number, "number", "-?[0-9][-+.0-9eE]*"},
    {value_type::array, "array", R"(\[[\s\S]*)"},
    {value_type::object, "object", R"(\{[\s\S]*)"},
}};

Terms with_schema(Terms terms, const json::value& schema) {
  terms.push_back({&schema});
  return terms;
}

NodeId texts_without(Builder& builder, std::string text) {
  const Exit dead_end{std::move(text)};
  return free_until(builder, {&dead_end, 1}, /*may_end=*/true);
}

/// The values of a tagged syntax, each to the end of its entry. It writes only the types that the
/// reader expects of a parameter, and no string that the reader would take for one of the others.
class TaggedValues {
 public:
  TaggedValues(Builder& builder, const json::value& schema, const ArgumentSyntax& syntax,
               Omissions& omissions)
      : builder_(builder),
        schema_(schema),
        syntax_(syntax),
        omissions_(omissions),
        parameters_(schema),
        unended_(texts_without(builder, fill_pattern(syntax.after_value))),
        words_(builder, syntax),
        json_rules_(schema_rules(builder, schema, words_, omissions)) {}

  NodeId rule_for(const Terms& terms, std::optional<std::string_view> name) {
    static const json::value any_string{{"type", "string"}};
    const ValueTypes types = name ? parameters_.of(*name) : parameters_.of_others();
    const Rules& rules = rules_for(types);
    NodeId ways = fail_node;
    if ((types & value_type::string) != 0) ways = rules.strings(with_schema(terms, any_string));
    if (types == value_type::string) return ways;
    const NodeId value = json_rules_(with_schema(terms, rules.other_types));
    const NodeId end = rules.spelling->close_string(finish_node);
    return builder_.fork(ways, rules.spelling->open_string(builder_.call(value, end)));
  }

 private:
  /// For the parameters that have one set of types.
  struct Rules {
    json::value other_types;  ///< A schema.
    std::unique_ptr<RawSpelling> spelling;
    SchemaRules strings;
  };

  const Rules& rules_for(ValueTypes types) {
    const auto [place, is_new] = rules_.try_emplace(types);
    Rules& rules = place->second;
    if (!is_new) return rules;
    const bool has_strings = (types & value_type::string) != 0;
    json::array& names = rules.other_types.emplace_object()["type"].emplace_array();
    NodeId writable = unended_;
    for (const TaggedType& type : tagged_types) {
      if ((types & type.bit) == 0) continue;
      names.emplace_back(type.name);
      if (!has_strings) continue;
      const NodeId unlike = complement(builder_, texts_matching(builder_, type.lookalikes));
      writable = intersect(builder_, writable, unlike);
    }
    rules.spelling = std::make_unique<RawSpelling>(builder_, syntax_, writable);
    if (has_strings) rules.strings = schema_rules(builder_, schema_, *rules.spelling, omissions_);
    return rules;
  }

  Builder& builder_;
  const json::value& schema_;
  const ArgumentSyntax& syntax_;
  Omissions& omissions_;
  ParameterTypes parameters_;
  NodeId unended_;  ///< The texts that do not hold the end of an entry.
  WordSpelling words_;
  SchemaRules json_rules_;
  std::map<ValueTypes, Rules> rules_;
};

}  // namespace

NodeId arguments_satisfying(Builder& builder, const json::value& schema,
                            const ArgumentSyntax& syntax, Omissions& omissions) {
  static const json::value any_object{{"type", "object"}};
  const Terms terms{{&schema}, {&any_object}};
  if (syntax.kind == ArgumentSyntax::Kind::json) {
    JsonSyntax spelling(builder);
    return schema_rules(builder, schema, spelling, omissions)(terms);
  }
  ParameterSpelling parameters(builder, syntax);
  if (syntax.kind == ArgumentSyntax::Kind::tagged) {
    TaggedValues values(builder, schema, syntax, omissions);
    return schema_rules(builder, schema, parameters, omissions,
                        std::bind_front(&TaggedValues::rule_for, &values))(terms);
  }
  const std::unique_ptr<JsonSyntax> spelling =
      syntax.quote.empty()
          ? std::make_unique<WordSpelling>(builder, syntax)
          : std::make_unique<RawSpelling>(builder, syntax,
                                          texts_without(builder, std::string(syntax.quote)));
  const SchemaRules values = schema_rules(builder, schema, *spelling, omissions);
  return schema_rules(builder, schema, parameters, omissions,
                      [&](const Terms& own, auto /*name*/) { return values(own); })(terms);
}

}  // namespace troupe::grammar
