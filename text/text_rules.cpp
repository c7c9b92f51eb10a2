#include "text/text_rules.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/utf8.hpp"
#include "text/syntax/reply_format.hpp"

namespace troupe {
namespace {

constexpr std::size_t max_bad_word_bytes = 1024;

std::vector<TokenId> plain_tokens(const Tokenizer& tokenizer, std::string_view text) {
  return tokenizer.encode(text, {.add_special_tokens = false});
}

/// A word is spelled with other tokens after a space, so each is banned in both spellings.
std::vector<std::vector<TokenId>> encode_bad_words(const std::vector<std::string>& words,
                                                   const Tokenizer& tokenizer, int num_tokens) {
  std::vector<std::vector<TokenId>> banned;
  for (const std::string& word : words) {
    const std::size_t start = word.find_first_not_of(" \t\r\n");
    if (start == std::string::npos || word.size() > max_bad_word_bytes) {
      throw RequestError(
          "bad_words",
          fmt::format("each of bad_words must be more than white space, and at most {} bytes long",
                      max_bad_word_bytes));
    }
    for (const char* prefix : {"", " "}) {
      std::vector<TokenId> tokens = plain_tokens(tokenizer, prefix + word.substr(start));
      validate_token_ids("bad_words", tokens, num_tokens);
      if (!tokens.empty() && std::ranges::count(banned, tokens) == 0)
        banned.push_back(std::move(tokens));
    }
  }
  return banned;
}

ThinkingBudget encode_budget(const Request& request, const Tokenizer& tokenizer, int num_tokens) {
  const char* field = "thinking_token_budget";
  if (!request.reply_format || request.reply_format->reasoning == nullptr)
    throw RequestError(field, "thinking_token_budget needs a chat, and a --reasoning-parser");
  const ReasoningSyntax& syntax = *request.reply_format->reasoning;
  ThinkingBudget budget{*request.thinking_token_budget, plain_tokens(tokenizer, syntax.opener),
                        plain_tokens(tokenizer, syntax.closer)};
  if (budget.start.empty() || budget.end.empty())
    throw RequestError(field, "the tokenizer cannot spell the markers of --reasoning-parser");
  validate_token_ids(field, budget.end, num_tokens);
  return budget;
}

/// No choice can use more of it than the context holds, so the rest is not even tokenized.
std::shared_ptr<const std::vector<TokenId>> encode_prediction(std::string_view text,
                                                              const Tokenizer& tokenizer,
                                                              const RequestPolicy& policy) {
  constexpr std::size_t ample_bytes_per_token = 16;
  std::vector<TokenId> tokens =
      plain_tokens(tokenizer, first_bytes(text, policy.max_model_len * ample_bytes_per_token));
  std::erase_if(tokens, [&](TokenId token) { return token >= policy.num_tokens; });
  tokens.resize(std::min<std::size_t>(tokens.size(), policy.max_model_len));
  return std::make_shared<const std::vector<TokenId>>(std::move(tokens));
}

}  // namespace

TextRules encode_text_rules(const Request& request, const Tokenizer& tokenizer,
                            const RequestPolicy& policy) {
  TextRules rules{.bad_words = encode_bad_words(request.bad_words, tokenizer, policy.num_tokens)};
  if (request.thinking_token_budget)
    rules.thinking_budget = encode_budget(request, tokenizer, policy.num_tokens);
  if (!request.prediction.empty())
    rules.prediction = encode_prediction(request.prediction, tokenizer, policy);
  return rules;
}

}  // namespace troupe
