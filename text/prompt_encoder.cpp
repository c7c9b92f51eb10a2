#include "text/prompt_encoder.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/utf8.hpp"
#include "text/tokenizer_files.hpp"
#include "text/truncation.hpp"

namespace troupe {
namespace {

/// Takes a time that depends on the context's length, and not on the text's.
void refuse_if_far_too_long(const Tokenizer& tokenizer, const char* field, std::string_view text,
                            std::int64_t max_tokens) {
  const auto refuse = [&](const std::string& reason) {
    throw RequestError(field,
                       fmt::format("this model's maximum context length is {} tokens "
                                   "(--max-model-len), but the prompt has {} bytes, and {}",
                                   max_tokens, text.size(), reason),
                       RejectReason::too_long);
  };
  if (tokenizer.spells_all_text() && std::ssize(text) > max_tokens * tokenizer.max_token_bytes())
    refuse(fmt::format("a token holds at most {}", tokenizer.max_token_bytes()));
  // Text that fits is seldom this long, so it is seldom tokenized twice.
  constexpr std::int64_t slice_bytes = 64 << 10;
  if (std::ssize(text) <= std::max(8 * max_tokens, slice_bytes)) return;
  std::size_t num_read = 0;
  // A cut adds a few tokens, which is far from doubling their number.
  for (std::int64_t num_tokens = 0; num_tokens <= 2 * max_tokens;) {
    const std::string_view slice = text.substr(num_read, slice_bytes);
    const std::size_t size = valid_utf8_prefix(slice);
    if (size == 0) return;
    num_tokens +=
        std::ssize(tokenizer.encode(slice.substr(0, size), {.add_special_tokens = false}));
    num_read += size;
  }
  refuse(fmt::format("the first {} alone have too many tokens", num_read));
}

/// The encoding of one prompt.
class Encoding {
 public:
  using Tokens = std::vector<TokenId>;

  Encoding(const PromptEncoder& encoder, const Prompt& prompt, PromptRoom room)
      : encoder_(encoder), tokenizer_(encoder.tokenizer), prompt_(prompt), room_(room) {}

  TokenPair run() const {
    if (const auto* tokens = std::get_if<Tokens>(&prompt_.content)) {
      const std::span<const TokenId> kept = fitted(*tokens, 0);
      return {{kept.begin(), kept.end()}, second_start_in(kept, *tokens)};
    }
    if (const auto* chat = std::get_if<Chat>(&prompt_.content)) {
      const std::string text = chat_template().render_fitted(*chat);
      return {finished(tokens_of(text, 0), /*usually_framed=*/false)};
    }
    const auto& text = std::get<std::string>(prompt_.content);
    if (!prompt_.second_text) return {finished(tokens_of(text, prompt_.max_text_tokens), true)};
    if (encoder_.joins_pairs_by_template)
      return {finished(tokens_of(rendered_pair(text), 0), true)};
    return framed_pair(tokens_of(text, prompt_.max_text_tokens),
                       tokens_of(*prompt_.second_text, prompt_.max_second_tokens));
  }

 private:
  const char* field() const {
    return std::holds_alternative<Chat>(prompt_.content) ? "messages" : "prompt";
  }

  const ChatTemplate& chat_template() const {
    if (encoder_.chat_template) return *encoder_.chat_template;
    throw RequestError("messages",
                       encoder_.why_no_template +
                           "; use /v1/completions, or start the server with --chat-template");
  }

  /// Without special tokens. Unless `max_kept` is 0, only the first so many.
  Tokens tokens_of(std::string_view text, int max_kept) const try {
    if (!room_.cut && max_kept == 0)
      refuse_if_far_too_long(tokenizer_, field(), text, room_.max_tokens);
    Tokens tokens = tokenizer_.encode(text, {.add_special_tokens = false});
    if (max_kept > 0 && std::ssize(tokens) > max_kept) tokens.resize(max_kept);
    return tokens;
  } catch (const RequestError& error) {  // The tokenizer cannot know where its text came from.
    throw RequestError(field(), error.what(), error.reason());
  }

  /// What a cut leaves for text.
  std::size_t room_beside(std::size_t num_special) const {
    if (std::cmp_less_equal(num_special, room_.max_tokens)) return room_.max_tokens - num_special;
    throw RequestError("truncate_prompt_tokens",
                       fmt::format("truncate_prompt_tokens must be at least {}, the number of the "
                                   "model's special tokens, got {}",
                                   num_special, room_.max_tokens));
  }

  std::span<const TokenId> fitted(const Tokens& tokens, std::size_t num_special) const {
    if (!room_.cut) return tokens;
    return truncated(tokens, room_beside(num_special), *room_.cut);
  }

  int second_start_in(std::span<const TokenId> kept, const Tokens& all) const {
    const auto start = prompt_.second_start - (kept.data() - all.data());
    const bool is_cut_off = kept.size() < all.size() && (start <= 0 || start >= std::ssize(kept));
    return is_cut_off ? 0 : static_cast<int>(start);
  }

  Tokens finished(const Tokens& tokens, bool usually_framed) const {
    if (prompt_.add_special_tokens.value_or(usually_framed))
      return tokenizer_.framed(fitted(tokens, tokenizer_.framed({}).size()));
    const std::span<const TokenId> kept = fitted(tokens, 0);
    return {kept.begin(), kept.end()};
  }

  TokenPair framed_pair(const Tokens& first, const Tokens& second) const {
    if (!room_.cut) return tokenizer_.framed(first, second);
    const std::size_t room = room_beside(tokenizer_.framed({}, {}).tokens.size());
    const auto [num_first, num_second] = share_room(first.size(), second.size(), room);
    return tokenizer_.framed(truncated(first, num_first, *room_.cut),
                             truncated(second, num_second, *room_.cut));
  }

  std::string rendered_pair(const std::string& first) const {
    const auto start_of = [&](const std::string& text, int max_kept) {
      if (max_kept == 0) return text;
      const Tokens kept = tokens_of(text, max_kept);
      return std::ssize(kept) < max_kept ? text : tokenizer_.decode(kept);
    };
    Chat chat{.add_generation_prompt = false, .variables_json = prompt_.pair_variables_json};
    chat.messages.push_back({"query", start_of(first, prompt_.max_text_tokens)});
    chat.messages.push_back(
        {"document", start_of(*prompt_.second_text, prompt_.max_second_tokens)});
    return chat_template().render(chat);
  }

  const PromptEncoder& encoder_;
  const Tokenizer& tokenizer_;
  const Prompt& prompt_;
  PromptRoom room_;
};

}  // namespace

std::vector<TokenId> PromptEncoder::encode(const Prompt& prompt) const {
  const PromptRoom room{std::numeric_limits<int>::max()};
  return std::get<std::vector<TokenId>>(encode_within(prompt, room).content);
}

Prompt PromptEncoder::encode_within(const Prompt& prompt, PromptRoom room) const {
  auto [tokens, second_start] = Encoding(*this, prompt, room).run();
  if (!prompt.next)
    return {
        .content = std::move(tokens), .add_special_tokens = false, .second_start = second_start};
  const auto rest = std::get<std::vector<TokenId>>(encode_within(*prompt.next, room).content);
  tokens.insert(tokens.end(), rest.begin(), rest.end());
  return encode_within({.content = std::move(tokens)}, room);
}

std::optional<TokenId> PromptEncoder::end_token() const {
  const auto named = config.special_tokens.find("eos_token");
  return named == config.special_tokens.end() ? std::nullopt : tokenizer.find(named->second);
}

PromptEncoder read_prompt_encoder(std::string_view folder, const ReadFile& read,
                                  const TemplateOptions& options) {
  PromptEncoder encoder{.tokenizer = read_tokenizer(folder, read),
                        .config = read_tokenizer_config(read)};
  TokenizerConfig& config = encoder.config;
  if (options.source) {
    config.chat_template = options.source;
    config.tool_template.reset();
    encoder.joins_pairs_by_template = true;
  }
  if (!config.chat_template) return encoder;
  try {
    encoder.chat_template.emplace(*config.chat_template, config.special_tokens,
                                  config.tool_template, options.max_nesting);
  } catch (const SetupError& error) {
    if (options.source) throw;
    encoder.why_no_template =
        fmt::format("this model's chat template cannot be used ({})", error.what());
  }
  return encoder;
}

}  // namespace troupe
