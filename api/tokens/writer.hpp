// Writes the replies of /inference/v1/generate.
#pragma once

#include <optional>
#include <utility>

#include <boost/json/object.hpp>

#include "api/dialect/dialect.hpp"
#include "api/tokens/request_parsing.hpp"

namespace troupe::tokens {

class Writer final : public ReplyWriter {
 public:
  Writer(ReplySettings settings, ReplyStyle style, const Tokenizer& tokenizer)
      : settings_(std::move(settings)), style_(std::move(style)), tokenizer_(tokenizer) {}

  std::string whole(const PromptTokens& prompts, std::vector<std::vector<ChoiceOutput>> choices,
                    const RequestRecord& record) override;
  std::string begin(const PromptTokens& prompts) override;
  std::string write(std::span<const ChoiceOutput> outputs) override;
  std::string end(const RequestRecord& record) override;
  bool can_tell_abort() const override { return true; }

 private:
  /// The first one lists the prompt, if that was asked for.
  boost::json::object envelope();
  boost::json::object choice(std::span<const ChoiceOutput> outputs) const;
  boost::json::object closing_members(const RequestRecord& record) const;

  ReplySettings settings_;
  ReplyStyle style_;
  const Tokenizer& tokenizer_;
  std::shared_ptr<const std::vector<TokenId>> prompt_;
};

}  // namespace troupe::tokens
