#include "api/pooling/foreign_ids.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "core/support/utf8.hpp"

namespace troupe::pooling {
namespace {

[[noreturn]] void refuse_foreign_ids(const Field& field, std::string_view sign) {
  field.fail(fmt::format(
      "has token ids {}, so they seem to be of another tokenizer. Send text, as LangChain does "
      "with check_embedding_ctx_length=False. If the ids are meant as they are, set "
      "add_special_tokens to false",
      sign));
}

bool is_own_split(std::span<const TokenId> tokens, const Tokenizer& tokenizer) {
  constexpr std::size_t max_read = 64;
  constexpr std::size_t num_near_cut = 8;  // They may be split in another way without the rest.
  const std::size_t num_compared = tokens.size() <= max_read ? max_read : max_read - num_near_cut;
  const auto start = [](std::span<const TokenId> all, std::size_t most) {
    return all.first(std::min(all.size(), most));
  };
  tokens = start(tokens, max_read);
  const auto is_known = [&](TokenId token) { return token >= 0 && token < tokenizer.size(); };
  if (!std::ranges::all_of(tokens, is_known)) return false;
  const std::vector<TokenId> own = tokenizer.encode(to_valid_utf8(tokenizer.decode(tokens)));
  return std::ranges::equal(start(tokens, num_compared), start(own, num_compared));
}

}  // namespace

void require_own_frame(const Field& field, std::span<const TokenId> tokens,
                       const Tokenizer& tokenizer) {
  constexpr std::array text{TokenId{-1}};
  const std::vector<TokenId> frame = tokenizer.framed(text);
  const std::span before(frame.begin(), std::ranges::find(frame, text.front()));
  const std::span after = std::span(frame).subspan(before.size() + 1);
  if (tokens.size() >= before.size() + after.size() &&
      std::ranges::equal(before, tokens.first(before.size())) &&
      std::ranges::equal(after, tokens.last(after.size()))) {
    return;
  }
  refuse_foreign_ids(field, fmt::format("without this model's special tokens ({}) around them",
                                        tokenizer.decode(frame)));
}

void require_own_splits(const Field& field, std::span<const Prompt> prompts,
                        const Tokenizer& tokenizer) {
  constexpr std::size_t max_prompts = 8;
  if (!tokenizer.framed({}).empty()) return;
  for (const Prompt& prompt : prompts.first(std::min(prompts.size(), max_prompts))) {
    const auto* tokens = std::get_if<std::vector<TokenId>>(&prompt.content);
    if (tokens != nullptr && !is_own_split(*tokens, tokenizer))
      refuse_foreign_ids(field, "that this model's tokenizer would not make of any text");
  }
}

}  // namespace troupe::pooling
