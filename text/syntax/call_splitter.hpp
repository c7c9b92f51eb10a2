// Parts tool calls from the content around them, as the text comes.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/syntax/call_reader.hpp"
#include "text/syntax/reply_format.hpp"

namespace troupe {

/// More of one call.
struct CallDelta {
  int index = 0;
  std::optional<std::string> name;  ///< Only in its first.
  std::string arguments;
  std::string id;  ///< Beside the name, if the model gave one.
};

/// Joined, its results do not depend on how the text is split. Given whole UTF-8 it gives whole
/// UTF-8. What looks like a call and turns out not to be one is content, tags and all.
class CallSplitter {
 public:
  struct Result {
    std::string content;
    std::vector<CallDelta> calls;  ///< In order, and at most one for each call.
  };

  /// `format` must have calls, and outlive it.
  explicit CallSplitter(const ReplyFormat& format);

  /// Holds back what may yet be a call, unless the text `is_last`.
  Result push(std::string_view text, bool is_last);

  bool has_calls() const { return num_calls_ > 0; }
  bool is_in_string() const { return reader_ && reader_->is_in_string(); }
  /// Whether it has given a call, the arguments of each are a JSON object, and the text did not end
  /// as one more began.
  bool has_whole_calls() const { return num_calls_ > 0 && num_whole_ == num_calls_ && !is_cut_; }

 private:
  void read(char byte, Result& result);
  /// Each says whether it took the byte.
  bool read_call(char byte, Result& result);
  bool read_tag(char byte, Result& result);

  void read_inner_opener();
  void read_text(char byte, Result& result);
  void begin_call(Result& result);
  void give_arguments(Result& result);
  void end_call(Result& result);
  void release(Result& result);

  const ReplyFormat* format_;
  bool reads_objects_ = false;
  bool shares_opener_ = false;         ///< Among calls that are not objects.
  std::vector<std::string> trailers_;  ///< What may follow the arguments of such a call.

  bool is_all_content_ = false;  ///< No call can come any more.
  bool may_call_;                ///< A call may start here.
  bool follows_call_ = false;    ///< Since the last call there has been only its punctuation.
  std::string held_;             ///< Dropped if a call follows, and else content.
  std::string tag_;              ///< The first bytes of a marker. It follows `held_`.
  std::unique_ptr<CallReader> reader_;
  bool lacks_opener_ = false;  ///< The reader began at the inner opener.
  bool is_given_ = false;      ///< The reader's call is in the results.
  bool is_cut_ = false;        ///< The text ended in a call, before its arguments.
  int num_calls_ = 0;
  int num_whole_ = 0;
};

}  // namespace troupe
