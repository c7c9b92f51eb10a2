#include "api/dialect/block_reader.hpp"

#include <utility>

namespace troupe {

std::vector<BlockEvent> BlockReader::push(const ChoiceOutput& output) {
  const bool is_last = output.finish_reason.has_value();
  MessageParts parts = splitter_.push({&output, 1}, is_last, is_streamed_);
  if (format_.include_reasoning) held_reasoning_ += parts.reasoning;
  held_text_ += parts.content;
  for (CallDelta& call : parts.calls) {
    if (call.name) {
      release_held();
      open(BlockKind::call, std::move(*call.name), std::move(call.id));
    }
    append(BlockKind::call, std::move(call.arguments));
  }
  if (is_last || open_ != BlockKind::call) release_held();
  if (is_last) {
    if (!open_) open(BlockKind::text);
    events_.push_back({BlockEvent::Step::close, *open_});
  }
  return std::exchange(events_, {});
}

void BlockReader::open(BlockKind kind, std::string name, std::string call_id) {
  if (open_) events_.push_back({BlockEvent::Step::close, *open_});
  open_ = kind;
  events_.push_back({BlockEvent::Step::open, kind, std::move(name), std::move(call_id)});
}

void BlockReader::append(BlockKind kind, std::string text) {
  if (text.empty()) return;
  if (open_ != kind) open(kind);
  events_.push_back({BlockEvent::Step::append, kind, std::move(text)});
}

void BlockReader::release_held() {
  append(BlockKind::reasoning, std::exchange(held_reasoning_, {}));
  append(BlockKind::text, std::exchange(held_text_, {}));
}

}  // namespace troupe
