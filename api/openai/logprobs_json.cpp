#include "api/openai/logprobs_json.hpp"

#include <algorithm>
#include <string>

#include <boost/json/value.hpp>

#include "core/support/utf8.hpp"

namespace troupe {
namespace {

namespace json = boost::json;

std::string token_text(const Tokenizer& tokenizer, TokenId token) {
  return to_valid_utf8(tokenizer.token_bytes(token));
}

std::span<const Candidate> first_of(const Logprobs& logprobs, int num_top) {
  return std::span(logprobs.top).first(std::min<std::size_t>(num_top, logprobs.top.size()));
}

/// The chosen token is always listed. Of two tokens with the same text, the likelier stays.
json::value top_by_text(const TokenNames& names, const Logprobs& logprobs, int num_top) {
  json::object top;
  for (const Candidate& other : first_of(logprobs, num_top))
    top.emplace(names.of(other.token), other.logprob);
  top.emplace(names.of(logprobs.chosen.token), logprobs.chosen.logprob);
  return top;
}

json::object chat_entry(const TokenNames& names, const Candidate& candidate) {
  json::array bytes;
  for (const unsigned char byte : names.tokenizer.token_bytes(candidate.token))
    bytes.emplace_back(int{byte});
  return {{"token", names.of(candidate.token)},
          {"logprob", candidate.logprob},
          {"bytes", std::move(bytes)}};
}

json::value ranked_by_id(const Tokenizer& tokenizer, const Logprobs& logprobs, int num_top) {
  json::object entries;
  const auto add = [&](const Candidate& candidate, int rank) {
    entries[std::to_string(candidate.token)] = {
        {"logprob", candidate.logprob},
        {"rank", rank},
        {"decoded_token", token_text(tokenizer, candidate.token)}};
  };
  add(logprobs.chosen, logprobs.rank);
  for (int rank = 1; const Candidate& other : first_of(logprobs, num_top)) add(other, rank++);
  return entries;
}

}  // namespace

std::string TokenNames::of(TokenId token) const {
  return as_ids ? "token_id:" + std::to_string(token) : token_text(tokenizer, token);
}

std::vector<ScoredToken> scored_prompt(std::span<const TokenId> prompt,
                                       std::span<const Logprobs> scores) {
  std::vector<ScoredToken> tokens{{prompt.front()}};
  for (const Logprobs& score : scores) tokens.push_back({score.chosen.token, &score});
  return tokens;
}

json::object completion_logprobs(const TokenNames& names, std::span<const ScoredToken> tokens,
                                 int num_top) {
  json::array offsets;
  json::array values;
  json::array texts;
  json::array tops;
  for (const auto& [token, logprobs, text_offset] : tokens) {
    offsets.emplace_back(text_offset);
    values.push_back(logprobs != nullptr ? json::value(logprobs->chosen.logprob) : json::value());
    texts.emplace_back(names.of(token));
    tops.push_back(logprobs != nullptr ? top_by_text(names, *logprobs, num_top) : json::value());
  }
  json::object out;
  out["text_offset"] = std::move(offsets);
  out["token_logprobs"] = std::move(values);
  out["tokens"] = std::move(texts);
  out["top_logprobs"] = std::move(tops);
  return out;
}

json::object logprobs_entry(const TokenNames& names, const Logprobs& logprobs) {
  json::object entry = chat_entry(names, logprobs.chosen);
  json::array& top = entry["top_logprobs"].emplace_array();
  for (const Candidate& other : logprobs.top) top.push_back(chat_entry(names, other));
  return entry;
}

json::object chat_logprobs(const TokenNames& names, std::span<const ScoredToken> tokens) {
  json::object out;
  json::array& content = out["content"].emplace_array();
  for (const ScoredToken& token : tokens) content.push_back(logprobs_entry(names, *token.logprobs));
  return out;
}

json::array prompt_logprobs(const Tokenizer& tokenizer, std::span<const ScoredToken> tokens,
                            int num_top) {
  json::array out;
  for (const ScoredToken& token : tokens) {
    out.push_back(token.logprobs != nullptr ? ranked_by_id(tokenizer, *token.logprobs, num_top)
                                            : json::value());
  }
  return out;
}

}  // namespace troupe
