#include "text/syntax/reasoning_reader.hpp"

#include "text/syntax/channel_splitter.hpp"
#include "text/syntax/reasoning_splitter.hpp"

namespace troupe {

std::unique_ptr<ReasoningReader> make_reasoning_reader(const ReplyFormat& format) {
  if (format.start == ReasoningStart::content) return nullptr;
  if (format.reasoning->channels) return std::make_unique<ChannelSplitter>(format);
  return std::make_unique<ReasoningSplitter>(format);
}

}  // namespace troupe
