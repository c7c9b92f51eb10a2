// Writes a generation's outputs as OpenAI's objects, whole or chunk by chunk.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <boost/json/fwd.hpp>

#include "actors/callbacks.hpp"
#include "api/chat/message_writer.hpp"
#include "api/openai/reply_options.hpp"
#include "core/output.hpp"
#include "metrics/record.hpp"
#include "text/tokenizer.hpp"

namespace troupe {

class ReplyWriter {
 public:
  ReplyWriter(ReplyOptions options, const Tokenizer& tokenizer, PromptTokens prompts);
  ReplyWriter(const ReplyWriter&) = delete;
  ReplyWriter& operator=(const ReplyWriter&) = delete;

  /// The reply's text. `choices` holds each choice's outputs.
  std::string whole(std::vector<std::vector<ChoiceOutput>> choices, const RequestRecord& record);
  boost::json::object chunk(const ChoiceOutput& output);
  boost::json::object usage_chunk(const RequestRecord& record) const;
  void add_metrics(boost::json::object& reply, const RequestRecord& record) const;

 private:
  /// How much of a choice has been written.
  struct Progress {
    bool has_started = false;
    std::int64_t num_tokens = 0;
    std::size_t text_offset = 0;
    std::optional<MessageWriter> message;  ///< Of a chat.
  };

  boost::json::object envelope() const;
  boost::json::object choice(std::span<const ChoiceOutput> outputs);
  void add_completion(boost::json::object& out, std::span<const ChoiceOutput> outputs);
  void add_chat_message(boost::json::object& out, std::span<const ChoiceOutput> outputs);
  void add_prompt_details(boost::json::object& out, const ChoiceOutput& first) const;
  const std::vector<TokenId>& prompt_of(int index) const { return *prompts_[index / options_.n]; }

  ReplyOptions options_;
  const Tokenizer& tokenizer_;
  PromptTokens prompts_;
  std::int64_t created_;  ///< Unix time.
  std::vector<Progress> progress_;
};

}  // namespace troupe
