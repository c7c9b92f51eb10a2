// Writes a generation's outputs as OpenAI's objects, whole or chunk by chunk.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <boost/json/fwd.hpp>

#include "api/chat/message_writer.hpp"
#include "api/chat/reasoning_counter.hpp"
#include "api/dialect/dialect.hpp"
#include "api/openai/logprobs_json.hpp"
#include "api/openai/reply_options.hpp"
#include "core/support/json.hpp"

namespace troupe {

class CompletionWriter final : public ReplyWriter {
 public:
  CompletionWriter(ReplyOptions options, ReplyStyle style, const Tokenizer& tokenizer);

  std::string whole(const PromptTokens& prompts, std::vector<std::vector<ChoiceOutput>> choices,
                    const RequestRecord& record) override;
  std::string begin(const PromptTokens& prompts) override;
  std::string write(std::span<const ChoiceOutput> outputs) override;
  std::string end(const RequestRecord& record) override;
  bool can_tell_abort() const override { return true; }

 private:
  /// How much of a choice has been written.
  struct Progress {
    ReasoningCounter reasoning;
    bool has_started = false;
    std::int64_t num_tokens = 0;
    std::size_t text_offset = 0;
    std::optional<MessageWriter> message;  ///< Of a chat.
  };

  JsonObjectWriter chunk(const ChoiceOutput& output);
  boost::json::object closing_members(const RequestRecord& record, bool with_usage) const;
  boost::json::object usage(const RequestRecord& record) const;
  void add_reasoning_tokens(boost::json::object& usage, std::span<const Progress> choices) const;
  boost::json::object choice(std::span<const ChoiceOutput> outputs);
  void add_completion(boost::json::object& out, std::span<const ChoiceOutput> outputs);
  void add_chat_message(boost::json::object& out, std::span<const ChoiceOutput> outputs);
  void add_prompt_details(boost::json::object& out, const ChoiceOutput& first) const;
  const std::vector<TokenId>& prompt_of(int index) const { return *prompts_[index / options_.n]; }

  ReplyOptions options_;
  ReplyStyle style_;
  const Tokenizer& tokenizer_;
  TokenNames names_;
  PromptTokens prompts_;
  JsonObjectWriter envelope_;  ///< The members that come before the choices.
  std::vector<Progress> progress_;
  std::size_t num_open_ = 0;
  /// Held for the metrics, where no usage chunk will carry them.
  std::optional<JsonObjectWriter> last_chunk_;
};

}  // namespace troupe
