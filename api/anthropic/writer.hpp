// Writes a choice as Anthropic's message, whole or event by event.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <boost/json/stream_parser.hpp>

#include "api/anthropic/request_parsing.hpp"
#include "api/chat/reasoning_counter.hpp"
#include "api/dialect/block_reader.hpp"
#include "api/dialect/dialect.hpp"

namespace troupe::anthropic {

/// `{"type": "error", "error": {...}}`, which has no place for the field.
boost::json::object error_body(int status, std::string_view message, std::string_view field);

class Writer final : public ReplyWriter {
 public:
  Writer(Options options, ReplyStyle style, const Tokenizer& tokenizer);

  std::string whole(const PromptTokens& prompts, std::vector<std::vector<ChoiceOutput>> choices,
                    const RequestRecord& record) override;
  std::string begin(const PromptTokens& prompts) override;
  std::string write(std::span<const ChoiceOutput> outputs) override;
  std::string end(const RequestRecord& record) override;

 private:
  std::vector<BlockEvent> read(const ChoiceOutput& output);
  void stream(const BlockEvent& event, std::string& events);
  bool is_still_json(std::string_view more_arguments);
  boost::json::object message() const;
  void add_stop(boost::json::object& out) const;
  boost::json::object usage(const RequestRecord& record) const;

  Options options_;
  ReplyStyle style_;
  BlockReader blocks_;
  ReasoningCounter reasoning_;
  FinishReason finish_reason_ = FinishReason::stop;
  StopReason stop_reason_;
  int index_ = 0;  ///< Of the block that is being streamed.
  /// Follows the arguments of that block, until they stop being JSON.
  std::optional<boost::json::stream_parser> arguments_;
};

}  // namespace troupe::anthropic
