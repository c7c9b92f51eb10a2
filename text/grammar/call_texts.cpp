#include "text/grammar/call_texts.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include <fmt/core.h>

#include "core/support/json.hpp"
#include "text/grammar/json_syntax.hpp"
#include "text/grammar/markers.hpp"
#include "text/syntax/arguments_mender.hpp"
#include "text/syntax/pattern.hpp"

namespace troupe::grammar {

CallTexts::CallTexts(Builder& builder, const ReplyFormat& format, std::vector<ToolRule> tools,
                     Omissions& omissions)
    : builder_(builder),
      syntax_(*format.calls),
      parallel_calls_(format.parallel_calls),
      json_space_(JsonSyntax(builder).white_space()) {
  for (ToolRule& tool : tools) {
    if (can_spell(tool)) {
      tools_.push_back(std::move(tool));
    } else {
      omissions.push_back(
          fmt::format("this model's syntax cannot spell the tool's name {}", quote(tool.name)));
    }
  }
  const NodeId more = builder.add({});
  for (const CallForm& form : syntax_.forms) {
    if (form.is_slip) continue;
    const NodeId opened = after_opener(form, form.separator ? finish_node : more);
    opened_calls_ = builder.fork(opened_calls_, opened);
    const std::string_view lead = format.start == ReasoningStart::content ? "" : form.lead;
    only_calls_ =
        builder.fork(only_calls_, pattern(form, lead, marker(builder, syntax_.opener, opened)));
    if (syntax_.place == CallPlace::bare) only_calls_ = builder.fork(only_calls_, opened);
  }
  const NodeId again = may_repeat() ? marker_pattern(builder, "\n", only_calls_) : fail_node;
  builder.define(more, jump_to(builder.fork(finish_node, again)));
}

NodeId CallTexts::calls_among_text() {
  if (syntax_.place == CallPlace::start) {
    const CharSet spaces = CharSet::of(U" \t\r\n");
    const CharSet opener = CharSet::between(syntax_.opener.front(), syntax_.opener.front());
    const NodeId text = builder_.character(CharSet::all() - spaces - opener,
                                           free_until(builder_, {}, /*may_end=*/true));
    return builder_.run_of(spaces, builder_.fork(builder_.fork(finish_node, text), only_calls_));
  }
  const NodeId text = builder_.add({});
  const NodeId next = may_repeat() ? text : finish_node;
  std::vector<Exit> exits{{std::string(syntax_.opener)}};
  for (const CallForm& form : syntax_.forms) {
    if (!form.is_slip) exits[0].next = builder_.fork(exits[0].next, after_opener(form, next));
  }
  if (!syntax_.inner_opener.empty()) {
    const CallForm& form = syntax_.forms.front();
    const NodeId end = builder_.fork(next, marker(builder_, syntax_.closer, next));
    exits.push_back({std::string(syntax_.inner_opener),
                     one_call(form, form.head.substr(form.head.find("$name")), end)});
  }
  if (syntax_.place == CallPlace::bare) {  // Its first key takes the place of an opener.
    const CallForm& form = syntax_.forms.front();
    const std::size_t size = form.head.find(':') + 1;
    const NodeId end = builder_.fork(next, pattern(form, form.end, next));
    exits.push_back(
        {fill_pattern(form.head.substr(0, size)), one_call(form, form.head.substr(size), end)});
  }
  builder_.define(text, jump_to(free_until(builder_, exits, /*may_end=*/true)));
  return text;
}

bool CallTexts::can_spell(const ToolRule& tool) const {
  return std::ranges::all_of(syntax_.forms, [&](const CallForm& form) {
    if (form.is_object() || form.is_slip) return true;
    const std::string head = std::string(form.head).append(starts_of(syntax_.arguments).front());
    return match_pattern(head, fill_pattern(head, tool.name, "0")).name == tool.name;
  });
}

NodeId CallTexts::pattern(const CallForm& form, std::string_view text, NodeId next) {
  return marker_pattern(builder_, text, next, form.is_object() ? json_space_ : fail_node);
}

NodeId CallTexts::one_call(const CallForm& form, std::string_view head, NodeId next) {
  constexpr std::string_view field = "$name";
  const std::size_t place = head.find(field);
  const NodeId tail = pattern(form, form.tail, next);
  NodeId ways = fail_node;
  for (const ToolRule& tool : tools_) {
    const NodeId rest =
        pattern(form, head.substr(place + field.size()), builder_.call(tool.arguments, tail));
    const std::string name = form.is_object() ? escaped_for_json(tool.name) : tool.name;
    ways = builder_.fork(ways, builder_.literal(name, rest));
  }
  return pattern(form, head.substr(0, place), ways);
}

NodeId CallTexts::after_opener(const CallForm& form, NodeId next) {
  NodeId closer = marker(builder_, syntax_.closer, next);
  if (syntax_.place == CallPlace::bare) closer = builder_.fork(closer, next);
  const NodeId end = pattern(form, form.end, closer);
  const NodeId after_call = builder_.add({});
  const NodeId call = one_call(form, form.head, after_call);
  const NodeId again =
      form.separator && may_repeat() ? pattern(form, *form.separator, call) : fail_node;
  builder_.define(after_call, jump_to(builder_.fork(end, again)));
  return pattern(form, form.start, call);
}

}  // namespace troupe::grammar
