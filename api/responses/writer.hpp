// Writes a choice as a response, whole or event by event.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <boost/json/fwd.hpp>

#include "api/chat/reasoning_counter.hpp"
#include "api/dialect/block_reader.hpp"
#include "api/dialect/dialect.hpp"
#include "api/responses/item.hpp"
#include "api/responses/request_parsing.hpp"

namespace troupe::responses {

class Writer final : public ReplyWriter {
 public:
  Writer(Options options, ReplyStyle style, TokenNames names);

  std::string whole(const PromptTokens& prompts, std::vector<std::vector<ChoiceOutput>> choices,
                    const RequestRecord& record) override;
  std::string begin(const PromptTokens& prompts) override;
  std::string write(std::span<const ChoiceOutput> outputs) override;
  std::string end(const RequestRecord& record) override;
  bool can_tell_abort() const override { return true; }

 private:
  void read(const ChoiceOutput& output);
  void open(const BlockEvent& opening);
  void append(const std::string& text);
  void close(bool is_cut);
  void drop_logprobs_before(std::string_view first_text);

  /// These add to `events_`. A name is what follows `response.` in the event's type.
  void add_item_event(std::string_view name, boost::json::object item);
  void add_part_event(std::string_view name, boost::json::object data);
  void add_response_event(std::string_view name, std::string_view response);

  /// Its text. `record` is null until the request has ended.
  std::string response(const RequestRecord* record) const;
  void add_outcome(boost::json::object& out, const RequestRecord& record) const;

  Options options_;
  ReplyStyle style_;
  TokenNames names_;
  BlockReader blocks_;
  ReasoningCounter reasoning_;
  std::int64_t created_at_;  ///< Unix time.
  std::vector<Item> items_;
  std::vector<Logprobs> held_logprobs_;  ///< Of the tokens that have given no text yet.
  std::string events_;
  std::int64_t num_events_ = 0;
};

}  // namespace troupe::responses
