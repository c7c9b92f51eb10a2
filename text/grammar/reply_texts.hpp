// Puts a constraint in its place in a reply: after the reasoning, and beside the calls.
#pragma once

#include <optional>

#include "core/request.hpp"
#include "text/grammar/json_schema.hpp"
#include "text/syntax/reply_format.hpp"
#include "text/tokenizer.hpp"

namespace troupe::grammar {

struct ReplyTexts {
  NodeId start = fail_node;
  std::optional<Opening> opening;
};

/// `content` stands for the texts that `output` allows as content, unless it allows any. The
/// tokenizer says whether one token opens the reasoning.
ReplyTexts reply_texts(Builder& builder, NodeId content, const StructuredOutput& output,
                       const ReplyFormat& format, const Tokenizer& tokenizer, bool is_in_haste,
                       Omissions& omissions);

/// Models are trained to leave a blank line after their reasoning.
NodeId after_blank_line(Builder& builder, NodeId next);

}  // namespace troupe::grammar
