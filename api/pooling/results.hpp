// What a pooling request came to, and the parts that its replies share.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <boost/json/value.hpp>

#include "api/dialect/dialect.hpp"
#include "api/pooling/input_parsing.hpp"

namespace troupe::pooling {

struct Results {
  std::vector<std::vector<ChoiceOutput>> choices;
  const RequestRecord& record;
  const ReplyStyle& style;

  std::size_t size() const { return choices.size(); }
  const Pooled& pooled(std::size_t index) const;

  /// `prompt_tokens` and `total_tokens`.
  boost::json::object token_counts() const;
  /// OpenAI's list, with `usage` and `metrics`. Each entry of `data` gets its `index` in front.
  std::string list(std::size_t size,
                   const std::function<void(std::size_t, boost::json::object&)>& fill) const;
};

/// The writer of a reply that is never streamed.
class WholeWriter : public ReplyWriter {
 public:
  explicit WholeWriter(ReplyStyle style) : style_(std::move(style)) {}

  std::string whole(const PromptTokens& prompts, std::vector<std::vector<ChoiceOutput>> choices,
                    const RequestRecord& record) final;
  std::string begin(const PromptTokens& /*prompts*/) final { return {}; }
  std::string write(std::span<const ChoiceOutput> /*outputs*/) final { return {}; }
  std::string end(const RequestRecord& /*record*/) final { return {}; }

 private:
  virtual std::string body(const Results& results) = 0;

  ReplyStyle style_;
};

Context context_of(const Serving& serving);

/// The engine's refusal, about `field` in place of the prompt. One of a prompt that is too long
/// ends with `remedy`.
RequestError about_inputs(const RequestError& error, std::string_view field,
                          std::string_view remedy = "set truncate_prompt_tokens to -1 to cut it");

}  // namespace troupe::pooling
