// The texts of calls to a request's tools, built from the description of their syntax.
#pragma once

#include <string_view>
#include <vector>

#include "text/grammar/tool_rules.hpp"
#include "text/syntax/reply_format.hpp"

namespace troupe::grammar {

class CallTexts {
 public:
  /// `omissions` gets the tools whose names the syntax cannot spell.
  CallTexts(Builder& builder, const ReplyFormat& format, std::vector<ToolRule> tools,
            Omissions& omissions);

  /// One call or more, and then the end of the text.
  NodeId only_calls() const { return only_calls_; }
  /// The same, once the first opener has been written.
  NodeId opened_calls() const { return opened_calls_; }
  /// Any text, in which whatever starts as a call goes on as one.
  NodeId calls_among_text();

 private:
  bool may_repeat() const { return parallel_calls_ && !syntax_.is_last; }
  bool can_spell(const ToolRule& tool) const;
  NodeId pattern(const CallForm& form, std::string_view text, NodeId next);
  /// `head` is the form's, or the end of it.
  NodeId one_call(const CallForm& form, std::string_view head, NodeId next);
  NodeId after_opener(const CallForm& form, NodeId next);

  Builder& builder_;
  const CallSyntax& syntax_;
  bool parallel_calls_;
  std::vector<ToolRule> tools_;
  NodeId json_space_;  ///< A rule.
  NodeId only_calls_ = fail_node;
  NodeId opened_calls_ = fail_node;
};

}  // namespace troupe::grammar
