#include "text/grammar/reply_texts.hpp"

#include <string>
#include <vector>

#include "text/grammar/call_texts.hpp"
#include "text/grammar/markers.hpp"

namespace troupe::grammar {
namespace {

/// What may follow the reasoning.
struct Answer {
  NodeId content = fail_node;
  NodeId calls = fail_node;
  NodeId opened_calls = fail_node;
  bool is_free = false;  ///< Only calls are constrained, so the text may end anywhere else.
};

NodeId channel_texts(Builder& builder, const Answer& answer, const ReplyFormat& format) {
  const ChannelSyntax& channels = *format.reasoning->channels;
  const NodeId header = builder.add({});
  const Exit end{std::string(format.reasoning->closer), marker(builder, channels.start, header)};
  const NodeId body = free_until(builder, {&end, 1}, answer.is_free);
  NodeId ways = builder.fork(answer.calls, marker(builder, format.reasoning->opener, body));
  if (answer.is_free) ways = builder.fork(ways, marker(builder, channels.preamble, body));
  for (const std::string_view last : channels.answers)
    ways = builder.fork(ways, marker(builder, last, answer.content));
  builder.define(header, jump_to(ways));
  return format.start == ReasoningStart::if_opened ? header : body;
}

ReplyTexts after_reasoning(Builder& builder, const Answer& answer, const ReplyFormat& format,
                           const Tokenizer& tokenizer) {
  const NodeId rest = builder.fork(answer.content, answer.calls);
  if (format.start == ReasoningStart::content) return {rest};
  if (format.reasoning->channels) return {channel_texts(builder, answer, format)};
  std::vector<Exit> exits{{std::string(format.reasoning->closer), after_blank_line(builder, rest)}};
  if (answer.opened_calls != fail_node && format.call_ends_reasoning())
    exits.push_back({std::string(format.calls->opener), answer.opened_calls});
  const NodeId reasoning = free_until(builder, exits, answer.is_free);
  if (format.start != ReasoningStart::if_opened) return {reasoning};

  // A model that means to reason has a token for it. If it could spell the opener instead, a first
  // "<" that it drew for want of anything better would leave the whole text free.
  const std::string_view opener = format.reasoning->opener;
  const std::size_t size = opener.find_first_of(">]") + 1;
  const std::optional<TokenId> token = tokenizer.find(opener.substr(0, size));
  if (!token) return {builder.fork(rest, marker(builder, opener, reasoning))};
  return {rest, Opening{*token, builder.literal(opener.substr(size), reasoning)}};
}

}  // namespace

ReplyTexts reply_texts(Builder& builder, NodeId content, const StructuredOutput& output,
                       const ReplyFormat& format, const Tokenizer& tokenizer, bool is_in_haste,
                       Omissions& omissions) {
  Answer answer{.content = content, .is_free = output.kind == StructuredOutput::Kind::any_text};
  if (!output.tools.empty()) {
    const ToolPolicy policy{.enforces_all = output.kind == StructuredOutput::Kind::no_text,
                            .is_in_haste = is_in_haste};
    CallTexts calls(
        builder, format,
        compile_tools(builder, output.tools, format.calls->arguments, policy, omissions),
        omissions);
    answer.calls = calls.only_calls();
    answer.opened_calls = calls.opened_calls();
    if (answer.is_free) answer.content = calls.calls_among_text();
  }
  return after_reasoning(builder, answer, format, tokenizer);
}

NodeId after_blank_line(Builder& builder, NodeId next) {
  for (int line = 0; line < 2; ++line) next = builder.fork(next, builder.character('\n', next));
  return next;
}

}  // namespace troupe::grammar
