// The description of how a model writes tool calls and reasoning. Both the parsers in this folder
// and the constraints in text/grammar/ are derived from it.
//
// A **pattern** is text in which white space is optional. `$name` stands for a tool's name, `$id`
// for letters and digits, and `$number` for digits. The other texts here are exact.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace troupe {

/// The arguments are `open`, entries with `separator` between them, and `close`. An entry is
/// `before_key`, a key, `after_key`, a value and `after_value`. All six are patterns.
struct ArgumentSyntax {
  enum class Kind : std::uint8_t {
    json,
    literal,  ///< A value shows its type, much as in JSON.
    tagged,   ///< A string is bare text, so the tool's schema must give the types. Others are JSON.
  };

  Kind kind = Kind::json;
  std::string_view open = "{";
  std::string_view before_key;
  std::string_view after_key = ":";
  std::string_view after_value;
  std::string_view separator = ",";
  std::string_view close = "}";
  std::string_view padding;  ///< On each side of a tagged value.
  /// Unless empty, strings lie between two of these with no escapes, and all keys are bare.
  std::string_view quote;
  bool has_python_words = false;  ///< `True`, `False` and `None`.
};

/// One way to write what follows an opener: `start`, calls with `separator` between them, and
/// `end`. A call is `head`, its arguments and `tail`. All are patterns.
struct CallForm {
  std::string_view lead;  ///< Comes before the opener, as part of a channel's header.
  std::string_view start;
  std::string_view head;
  std::string_view tail;
  std::optional<std::string_view> separator;  ///< Unset where each call has its own opener.
  std::string_view end;
  bool is_slip =
      false;  ///< Models write it by mistake, so it is read, but no constraint allows it.

  /// Whether a call is a JSON object that holds its name. Those are read in any order of keys.
  bool is_object() const { return head.starts_with('{'); }
};

enum class CallPlace : std::uint8_t {
  after_opener,  ///< Anywhere in the text.
  start,         ///< After an opener that starts the text.
  bare,          ///< After an opener, or without one at the start or the end of the text.
};

struct CallSyntax {
  std::vector<std::string_view> names;  ///< Of its parser, as in vLLM.
  std::vector<std::string_view> signs;  ///< A chat template that has all of them is of this syntax.
  std::string_view opener;
  std::vector<CallForm> forms;
  std::string_view closer;  ///< May be empty, and the parser does not insist on it.
  ArgumentSyntax arguments;
  CallPlace place = CallPlace::after_opener;
  std::string_view id;   ///< A pattern for a call's id, where the template needs the model's own.
  bool is_last = false;  ///< A call ends the reply, so there is only one.
  std::string_view needs_reasoning;  ///< The parser that must read the headers of its calls.
  /// What the first form's head has before the name, if models often leave out the opener. It then
  /// opens a call too, but only to a tool on offer.
  std::string_view inner_opener;
};

/// Where a reply is a series of messages, each a header and a body.
struct ChannelSyntax {
  std::string_view start;                 ///< Opens a header. The prompt has the first.
  std::string_view channel;               ///< In a header, before the channel's name.
  std::string_view recipient;             ///< In the header of a call, before the tool's name.
  std::string_view body;                  ///< Ends a header.
  std::string_view call_end;              ///< Ends a call, where other messages have the closer.
  std::string_view reasoning;             ///< The name of that channel.
  std::string_view preamble;              ///< The header of content that comes before a call.
  std::vector<std::string_view> answers;  ///< The headers of the last message.
};

/// What a reply starts as if neither the prompt nor the model opens the reasoning.
enum class Unopened : std::uint8_t { content, reasoning, reasoning_if_constrained };

struct ReasoningSyntax {
  std::vector<std::string_view> names;
  std::vector<std::string_view> signs;
  std::string_view opener;
  std::string_view closer;
  Unopened unopened = Unopened::content;  ///< Where the parser was asked for by name.
  std::optional<ChannelSyntax> channels;
};

/// In the order in which their signs are tried.
std::span<const CallSyntax> call_syntaxes();
std::span<const ReasoningSyntax> reasoning_syntaxes();

/// What a model with no known syntax is made to write: one JSON object, or a list of them.
const CallSyntax& plain_call_syntax(bool is_list);

/// By one of its names. Null if there is none.
const CallSyntax* find_call_syntax(std::string_view name);
const ReasoningSyntax* find_reasoning_syntax(std::string_view name);

/// By the source of a chat template. Null if it shows none.
const CallSyntax* detect_call_syntax(std::string_view chat_template);
const ReasoningSyntax* detect_reasoning_syntax(std::string_view chat_template);

}  // namespace troupe
