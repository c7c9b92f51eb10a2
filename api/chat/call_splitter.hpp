// Parts tool calls from the content around them, as the text comes.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/chat/call_reader.hpp"
#include "api/chat/message_format.hpp"

namespace troupe {

/// More of one call.
struct CallDelta {
  int index = 0;
  std::optional<std::string> name;  ///< Only in its first.
  std::string arguments;
};

/// Joined, its results do not depend on how the text is split. Given whole UTF-8 it gives whole
/// UTF-8. What looks like a call and turns out not to be one is content, tags and all.
class CallSplitter {
 public:
  struct Result {
    std::string content;
    std::vector<CallDelta> calls;  ///< In order, and at most one for each call.
  };

  /// Without `parallel_calls`, those after the first are dropped.
  CallSplitter(CallSyntax syntax, bool parallel_calls)
      : syntax_(syntax), parallel_calls_(parallel_calls), may_call_(!syntax.needs_opener) {}

  /// Holds back what may yet be a call, unless the text `is_last`.
  Result push(std::string_view text, bool is_last);

  bool has_calls() const { return num_calls_ > 0; }
  bool is_in_string() const { return reader_ && reader_->is_in_string(); }
  /// Whether it has given a call, the arguments of each are a JSON object, and the text did not end
  /// as one more began.
  bool has_whole_calls() const { return num_calls_ > 0 && num_whole_ == num_calls_ && !is_cut_; }

 private:
  /// Each says whether it took the byte.
  bool read_object(char byte, Result& result);
  bool read_tag(char byte, Result& result);

  void read_text(char byte, Result& result);
  void give_arguments(Result& result);
  void end_object(Result& result);
  void release(Result& result);

  CallSyntax syntax_;
  bool parallel_calls_;
  bool may_call_;              ///< A brace here starts a call.
  bool follows_call_ = false;  ///< Since the last call there has been only its punctuation.
  std::string held_;           ///< Dropped if a call follows, and else content.
  std::string tag_;            ///< The first bytes of an opener or a closer. It follows `held_`.
  std::optional<CallReader> reader_;
  bool is_given_ = false;  ///< The reader's call is in the results.
  bool is_cut_ = false;    ///< The text ended in a call, before its arguments.
  int num_calls_ = 0;
  int num_whole_ = 0;
};

}  // namespace troupe
