// Reads a choice as a run of blocks, each reasoning, text or one call, of which one is open at a
// time.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "api/chat/message_splitter.hpp"

namespace troupe {

enum class BlockKind : std::uint8_t { reasoning, text, call };

struct BlockEvent {
  enum class Step : std::uint8_t { open, append, close };

  Step step = Step::open;
  BlockKind kind = BlockKind::text;
  std::string text;  ///< What is appended, which is never empty, or the name of a call that opens.
  std::string call_id;
};

/// A choice has at least one block, if only an empty text. More of a call's arguments may come at
/// any time, so what follows a call is held until the next call or the end.
class BlockReader {
 public:
  /// `format` must outlive the reader.
  BlockReader(const MessageFormat& format, bool is_streamed)
      : format_(format), splitter_(format), is_streamed_(is_streamed) {}

  /// An output with a finish reason closes the last block.
  std::vector<BlockEvent> push(const ChoiceOutput& output);

  bool has_whole_calls() const { return splitter_.has_whole_calls(); }

 private:
  void open(BlockKind kind, std::string name = {}, std::string call_id = {});
  void append(BlockKind kind, std::string text);
  void release_held();

  const MessageFormat& format_;
  MessageSplitter splitter_;
  bool is_streamed_;
  std::optional<BlockKind> open_;
  std::string held_reasoning_;
  std::string held_text_;
  std::vector<BlockEvent> events_;
};

}  // namespace troupe
