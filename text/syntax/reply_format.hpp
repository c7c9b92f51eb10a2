// How the replies to one chat are written: what the detokenizer, the grammar and the server share.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "text/syntax/parameter_types.hpp"
#include "text/syntax/syntax.hpp"

namespace troupe {

/// What a choice's text starts as.
enum class ReasoningStart : std::uint8_t {
  content,    ///< It has no reasoning.
  if_opened,  ///< Reasoning if it starts with the opener, and else content.
  reasoning,  ///< Reasoning, with the opener or without.
  continued,  ///< The middle of reasoning that the last message began.
};

struct ReplyFormat {
  const CallSyntax* calls = nullptr;                         ///< Null leaves calls in the content.
  std::map<std::string, ParameterTypes, std::less<>> tools;  ///< Those on offer, by name.
  bool parallel_calls = true;  ///< Or else those after the first are dropped.
  /// Content has a constraint, so it runs to the end of the text, whatever markers it holds.
  bool has_fixed_content = false;

  const ReasoningSyntax* reasoning = nullptr;
  Unopened unopened = Unopened::content;
  /// Set where the prompt ends inside a message: whether that leaves the reasoning open.
  std::optional<bool> continues_reasoning;
  ReasoningStart start = ReasoningStart::content;  ///< Set by `settle_reasoning`.

  /// Whether calls come only at the start of the content, and only to tools on offer.
  bool calls_only_at_start() const { return has_fixed_content || calls->place == CallPlace::start; }
  /// Whether a call's opener can end reasoning that has no closer.
  bool call_ends_reasoning() const;
  /// Whether a token is a part of the markers in use. It is then text, even if it is special.
  bool is_marker(std::string_view token) const;
};

/// Whether `message` has an opener with no closer after it.
bool leaves_open(const ReasoningSyntax& syntax, std::string_view message);

}  // namespace troupe
