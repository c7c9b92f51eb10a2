#include "text/grammar/json_schema.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "core/support/json.hpp"
#include "text/grammar/error.hpp"
#include "text/grammar/formats.hpp"
#include "text/grammar/json_syntax.hpp"
#include "text/grammar/regex.hpp"
#include "text/grammar/regular.hpp"
#include "text/grammar/schema_reader.hpp"

namespace troupe::grammar {
namespace {

namespace json = boost::json;

/// The bounds on what is left once `count` are written. The maximum may turn negative.
Bounds after(Bounds bounds, int count) {
  return {std::max(bounds.min - count, 0),
          bounds.max == unbounded ? unbounded : bounds.max - count};
}

bool is_within(Bounds bounds, int count) {
  return count >= bounds.min && count <= bounds.max;
}

/// Each method builds a rule, unless it says otherwise.
class SchemaCompiler {
 public:
  SchemaCompiler(Builder& builder, const json::value& root)
      : builder_(builder), syntax_(builder), reader_(builder, root) {}

  NodeId compile(const json::value& schema) {
    const NodeId start = rule_for({&schema});
    while (!pending_.empty()) {
      const auto rule = pending_.back();
      pending_.pop_back();
      NodeId ways = fail_node;
      for (const Shape& shape : reader_.shapes_of(rule->first))
        ways = builder_.fork(ways, shape.values ? listed_values(shape) : values(shape));
      builder_.define(rule->second, jump_to(ways));
    }
    return start;
  }

 private:
  struct Member {
    NodeId rule;
    bool is_required;
  };

  /// It is defined later, which is what lets a schema refer to itself.
  NodeId rule_for(Schemas schemas) {
    builder_.spend(std::ssize(schemas));
    std::set<const json::value*> seen;
    std::erase_if(schemas, [&](const json::value* schema) { return !seen.insert(schema).second; });
    const auto [place, is_new] = rules_.try_emplace(std::move(schemas));
    if (is_new) {
      place->second = builder_.add({});
      pending_.push_back(place);
    }
    return place->second;
  }

  NodeId values(const Shape& shape) {
    const Types types = shape.written_types();
    NodeId ways = fail_node;
    const auto add = [&](NodeId way) { ways = builder_.fork(ways, way); };
    if ((types & type::null) != 0) add(builder_.literal("null", finish_node));
    if ((types & type::boolean) != 0) add(one_of(builder_, {"false", "true"}));
    if ((types & type::number) != 0) add(numbers(shape));
    if ((types & type::string) != 0) add(strings(shape));
    if ((types & type::array) != 0) add(arrays(shape));
    if ((types & type::object) != 0) add(objects(shape));
    return ways;
  }

  NodeId listed_values(const Shape& shape) {
    const Types types = shape.written_types();
    NodeId ways = (types & type::string) != 0 ? strings(shape) : fail_node;
    std::vector<std::string> scalars;
    for (const auto& [key, value] : *shape.values) {
      if ((type_of(*value) & types & ~type::string) == 0) continue;
      if (value->is_structured()) {
        if ((type_of(*value) & shape.described) != 0) {
          reader_.fail(*value, R"(an array or an object in "enum" or "const" is not supported )"
                               "beside other keywords for its type");
        }
        ways = builder_.fork(ways, syntax_.value(*value, finish_node));
      } else if (!value->is_number() || allows(shape, number_of(*value))) {
        scalars.push_back(to_json_text(*value));
      }
    }
    return builder_.fork(ways, one_of(builder_, std::move(scalars)));
  }

  static bool allows(const Shape& shape, long double number) {
    return std::isfinite(number) && shape.range.contains(number) &&
           (!shape.multiple_of || std::fmod(number, *shape.multiple_of) == 0);
  }

  NodeId numbers(const Shape& shape) {
    const bool is_whole = shape.multiple_of || (shape.written_types() & type::fraction) == 0;
    const int step = is_whole ? shape.multiple_of.value_or(1) : 0;
    const auto [place, is_new] = numbers_.try_emplace({shape.range.min, shape.range.max, step});
    if (is_new)
      place->second = is_whole ? json_integers(builder_, shape.range, step)
                               : json_numbers(builder_, shape.range);
    return place->second;
  }

  NodeId strings(const Shape& shape) {
    if (!shape.values && shape.patterns.empty() && std::ranges::all_of(shape.formats, asks_nothing))
      return syntax_.any_string(shape.length, finish_node);
    return syntax_.string_of(contents(shape), finish_node);
  }

  static bool asks_nothing(const json::value* format) {
    const std::optional<std::string> pattern = format_pattern(format->get_string());
    return pattern && pattern->empty();
  }

  /// Not a rule, but the texts that a string of this shape may hold.
  NodeId contents(const Shape& shape) {
    std::optional<NodeId> texts;
    const auto keep = [&](NodeId some) {
      texts = texts ? intersect(builder_, *texts, some) : some;
    };
    if (shape.values) {
      std::vector<std::string> listed;
      for (const auto& [key, value] : *shape.values) {
        if (value->is_string()) listed.emplace_back(value->get_string());
      }
      keep(one_of(builder_, std::move(listed)));
    }
    for (const json::value* pattern : shape.patterns)
      keep(containing(pattern->get_string(), *pattern));
    for (const json::value* format : shape.formats) {
      if (!asks_nothing(format)) keep(formatted(*format));
    }
    return bound_length(builder_, texts ? *texts : any_text(builder_), shape.length);
  }

  NodeId containing(std::string_view pattern, const json::value& keyword) {
    try {
      return texts_containing(builder_, pattern);
    } catch (const GrammarError& error) {
      reader_.fail(keyword, error.what());
    }
  }

  NodeId formatted(const json::value& keyword) {
    const std::string_view format = keyword.get_string();
    const std::optional<std::string> pattern = format_pattern(format);
    if (!pattern)
      reader_.fail(keyword, fmt::format(R"(the "format" {} is not supported)", quote(format)));
    const auto [place, is_new] = formats_.try_emplace(format);
    if (is_new) place->second = texts_matching(builder_, *pattern);
    return place->second;
  }

  NodeId arrays(const Shape& shape) {
    const Bounds size = shape.num_items;
    const NodeId close = syntax_.close(']', finish_node);
    // The first item that the loop could write stands before it, so that a schema which nothing
    // satisfies cuts the loop off.
    const int last = static_cast<int>(shape.num_prefix_items);
    NodeId rest = series(after(size, last + 1), rule_for(shape.schemas_of_item(last)), close);
    for (int index = last; index >= 0; --index) {
      builder_.spend(std::ssize(shape.containers));
      rest = index < size.max ? builder_.call(rule_for(shape.schemas_of_item(index)), rest)
                              : fail_node;
      if (index > 0)
        rest = builder_.fork(syntax_.comma(rest), is_within(size, index) ? close : fail_node);
    }
    return syntax_.open('[', rest, size.min == 0 ? finish_node : fail_node);
  }

  /// So many of the rule, each after a comma.
  NodeId series(Bounds count, NodeId rule, NodeId next) {
    return builder_.repeat(
        count, [&](NodeId loop) { return syntax_.comma(builder_.call(rule, loop)); }, next);
  }

  /// There is a node for each place in the list of members and each count of those written, as far
  /// as the count matters.
  NodeId objects(const Shape& shape) {
    std::set<std::string_view> names;
    const std::vector<Member> members = named_members(shape, names);
    const NodeId other = other_member(shape, names);
    const Bounds size = shape.num_properties;
    const int num_named = static_cast<int>(members.size());
    if (other != fail_node && size.min > num_named + 1) refuse_min_properties(shape, num_named);
    const int top = std::max(std::min(size.max == unbounded ? size.min : size.max, num_named), 1);
    builder_.spend(std::int64_t{top} * num_named);

    const auto write = [&](NodeId member, int count, NodeId next) {
      const NodeId written = count < size.max ? builder_.call(member, next) : fail_node;
      return count == 0 ? written : syntax_.comma(written);
    };
    const NodeId close = syntax_.close('}', finish_node);
    std::vector<NodeId> rest(top + 1);
    for (int count = 0; count <= top; ++count) {
      // Other members may repeat a name, so only the first is sure to count.
      const Bounds more = after(size, count + 1);
      rest[count] = builder_.fork(
          count > 0 && is_within(size, count) ? close : fail_node,
          more.min == 0 ? write(other, count, series(more, other, close)) : fail_node);
    }
    for (const Member& member : members | std::views::reverse) {
      for (int count = 0; count <= top; ++count) {
        rest[count] = builder_.fork(write(member.rule, count, rest[std::min(count + 1, top)]),
                                    member.is_required ? fail_node : rest[count]);
      }
    }
    const bool may_be_empty = size.min == 0 && shape.required.empty();
    return syntax_.open('{', rest[0], may_be_empty ? finish_node : fail_node);
  }

  [[noreturn]] void refuse_min_properties(const Shape& shape, int num_named) const {
    const json::value* largest =
        std::ranges::max(shape.values_of("minProperties"), {},
                         [](const json::value* bound) { return number_of(*bound); });
    reader_.fail(
        *largest,
        fmt::format(
            R"("minProperties" is supported up to {}, one more than the properties named, got {})",
            num_named + 1, shape.num_properties.min));
  }

  /// The keyword that gave the shape its `name_pattern`.
  static const json::value& pattern_properties(const Shape& shape) {
    const auto tables = shape.values_of("patternProperties");
    return **std::ranges::find_if(
        tables, [](const json::value* table) { return !table->get_object().empty(); });
  }

  std::vector<Member> named_members(const Shape& shape, std::set<std::string_view>& names) {
    const std::set<std::string_view> required(shape.required.begin(), shape.required.end());
    std::vector<Member> members;
    for (const auto* list : {&shape.declared, &shape.required}) {
      for (const std::string_view name : *list) {
        builder_.spend(std::ssize(shape.containers));
        if (!names.insert(name).second) continue;
        if (shape.name_pattern)
          reader_.fail(pattern_properties(shape),
                       R"("patternProperties" is not supported beside "properties" or "required")");
        const NodeId value = builder_.call(rule_for(shape.schemas_of_property(name)), finish_node);
        const NodeId rule = shape.property_names.empty()
                                ? syntax_.name(name, value)
                                : member_named(shape, one_of(builder_, {std::string(name)}), value);
        members.push_back({rule, required.contains(name)});
      }
    }
    return members;
  }

  /// A schema that lists its properties gets no others unless it asks for them.
  NodeId other_member(const Shape& shape, const std::set<std::string_view>& taken) {
    const Schemas schemas = shape.schemas_of_property(std::nullopt);
    const bool is_wanted = !shape.lists_properties || shape.mentions_additional_properties ||
                           shape.name_pattern || shape.num_properties.min > std::ssize(taken);
    const auto is_false = [](const json::value* schema) {
      return schema->is_bool() && !schema->get_bool();
    };
    if (!is_wanted || std::ranges::any_of(schemas, is_false)) return fail_node;
    const NodeId value = builder_.call(rule_for(schemas), finish_node);
    if (shape.name_pattern)
      return member_named(shape, containing(*shape.name_pattern, pattern_properties(shape)), value);
    if (taken.empty() && shape.property_names.empty())
      return syntax_.any_string({}, syntax_.colon(value));
    return member_named(shape, none_of(builder_, {taken.begin(), taken.end()}), value);
  }

  /// Keeps those of the texts that `propertyNames` allows.
  NodeId member_named(const Shape& shape, NodeId texts, NodeId value) {
    if (!shape.property_names.empty()) {
      NodeId allowed = fail_node;
      for (const Shape& name : reader_.shapes_of(shape.property_names)) {
        if ((name.types & name.writable & type::string) != 0)
          allowed = builder_.fork(allowed, contents(name));
      }
      texts = intersect(builder_, texts, allowed);
    }
    return syntax_.string_of(texts, syntax_.colon(value));
  }

  Builder& builder_;
  JsonSyntax syntax_;
  SchemaReader reader_;
  std::map<Schemas, NodeId> rules_;
  std::vector<std::map<Schemas, NodeId>::const_iterator> pending_;
  /// By their bounds and their step, which is 0 for any number.
  std::map<std::tuple<long double, long double, int>, NodeId> numbers_;
  std::map<std::string_view, NodeId> formats_;
};

json::value parse_schema(std::string_view text, int max_nesting) {
  try {
    return parse_json(text, max_nesting, "--max-nesting");
  } catch (const JsonError& error) {
    throw GrammarError(fmt::format("the schema is not valid JSON: {}", error.what()));
  }
}

}  // namespace

NodeId texts_satisfying(Builder& builder, std::string_view schema) {
  const json::value root = parse_schema(schema, builder.max_nesting());
  return SchemaCompiler(builder, root).compile(root);
}

}  // namespace troupe::grammar
