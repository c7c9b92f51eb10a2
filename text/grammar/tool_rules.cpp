#include "text/grammar/tool_rules.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include <boost/json/value.hpp>
#include <fmt/format.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "text/grammar/call_arguments.hpp"
#include "text/grammar/error.hpp"
#include "text/grammar/trim.hpp"

namespace troupe::grammar {
namespace {

namespace json = boost::json;

/// A tool that takes more waits for all the others, so that it cannot use up their work.
constexpr std::int64_t ordinary_tool_work = 30'000;

/// Each tool is compiled apart, so that one which fails leaves nothing behind.
class ToolCompiler {
 public:
  ToolCompiler(Builder& builder, const ArgumentSyntax& syntax, bool is_in_haste)
      : builder_(builder),
        syntax_(syntax),
        is_in_haste_(is_in_haste),
        reserved_work_(builder.work_left() / 4) {}

  NodeId strict(std::string_view name, const json::value& schema, Omissions& omissions) try {
    Omissions own;
    const Network network = compile(schema, builder_.work_left(), own);
    if (network.start == fail_node) {
      throw GrammarError(own.empty() ? "no arguments that this model can write satisfy it"
                                     : fmt::format("no arguments can be sure to satisfy it: {}",
                                                   fmt::join(own, "; ")));
    }
    for (const std::string& cause : own)
      omissions.push_back(fmt::format("in the tool {}, {}", quote(name), cause));
    return builder_.adopt(network);
  } catch (const GrammarError& error) {
    throw RequestError("tools",
                       fmt::format("tools: the strict tool {}: {}", quote(name), error.what()));
  }

  /// It takes a part of the spare work, so there is always some for the tools after it. Unset if
  /// that or `max_work` is too little.
  std::optional<NodeId> where_possible(const json::value& schema, std::int64_t max_work) try {
    Omissions omissions;
    const std::int64_t spare = std::max<std::int64_t>(builder_.work_left() - reserved_work_, 0);
    const Network network = compile(schema, std::min(spare / 2, max_work), omissions);
    return network.start != fail_node && omissions.empty() ? builder_.adopt(network) : free();
  } catch (const GrammarError&) {
    return free();
  } catch (const OutOfWork&) {
    if (is_in_haste_) throw;
    return std::nullopt;
  }

  NodeId free() {
    Omissions none;
    if (!free_) free_ = arguments_satisfying(builder_, json::object(), syntax_, none);
    return *free_;
  }

 private:
  /// A tool with no parameters takes no arguments.
  Network compile(const json::value& schema, std::int64_t max_work, Omissions& omissions) {
    static const json::value nothing{{"additionalProperties", false}};
    const bool is_given = schema.is_object() && !schema.get_object().empty();
    Builder own({max_work, builder_.max_nesting()}, builder_.alphabet());
    const auto charge = [&] {
      builder_.spend(max_work - std::max<std::int64_t>(own.work_left(), 0));
    };
    NodeId start = fail_node;
    try {
      start = arguments_satisfying(own, is_given ? schema : nothing, syntax_, omissions);
    } catch (const std::exception&) {
      charge();
      throw;
    }
    charge();
    return trim(std::move(own).finish(start), builder_.alphabet());
  }

  Builder& builder_;
  const ArgumentSyntax& syntax_;
  bool is_in_haste_;
  std::int64_t reserved_work_;  ///< For strict tools, and the rest of the grammar.
  std::optional<NodeId> free_;
};

}  // namespace

std::vector<ToolRule> compile_tools(Builder& builder, std::string_view tools,
                                    const ArgumentSyntax& syntax, ToolPolicy policy,
                                    Omissions& omissions) {
  const json::value functions = parse_json(tools, builder.max_nesting());
  ToolCompiler compiler(builder, syntax, policy.is_in_haste);
  std::set<std::string_view> names;
  std::vector<ToolRule> rules;
  std::vector<std::pair<std::size_t, const json::value*>> costly;  // Places and schemas.
  for (const json::value& function : functions.as_array()) {
    const std::string_view name = function.at("name").as_string();
    if (!names.insert(name).second) continue;
    const json::value& schema = function.at("parameters");
    const json::value* strict = find_member(function.as_object(), "strict");
    ToolRule& rule = rules.emplace_back(ToolRule{std::string(name)});
    if (strict != nullptr && *strict == true) {
      rule.arguments = compiler.strict(name, schema, omissions);
    } else if (!policy.enforces_all) {
      rule.arguments = compiler.free();
    } else if (const auto arguments = compiler.where_possible(schema, ordinary_tool_work)) {
      rule.arguments = *arguments;
    } else {
      costly.emplace_back(rules.size() - 1, &schema);
    }
  }
  for (const auto& [place, schema] : costly) {
    const std::optional<NodeId> arguments = compiler.where_possible(*schema, builder.work_left());
    rules[place].arguments = arguments ? *arguments : compiler.free();
  }
  return rules;
}

}  // namespace troupe::grammar
