// Decides how much of each tool's schema is enforced, and compiles its arguments.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/json_schema.hpp"
#include "text/syntax/syntax.hpp"

namespace troupe::grammar {

struct ToolRule {
  std::string name;
  NodeId arguments = fail_node;  ///< A rule.
};

struct ToolPolicy {
  bool enforces_all = false;  ///< Tools that are not strict too, if that takes no value from them.
  bool is_in_haste = false;   ///< The builder has less work than it may get later.
};

/// `tools` is as in `StructuredOutput`. Of those with one name, the first counts. One whose schema
/// is not enforced takes any object. Throws a RequestError that names the tool if a strict one can
/// have no arguments, and no other tool can fail.
std::vector<ToolRule> compile_tools(Builder& builder, std::string_view tools,
                                    const ArgumentSyntax& syntax, ToolPolicy policy,
                                    Omissions& omissions);

}  // namespace troupe::grammar
