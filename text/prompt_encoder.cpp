#include "text/prompt_encoder.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/overloaded.hpp"
#include "core/support/utf8.hpp"
#include "text/tokenizer_files.hpp"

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
  if (std::ssize(text) > max_tokens * tokenizer.max_token_bytes())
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

}  // namespace

std::vector<TokenId> PromptEncoder::encode(const Prompt& prompt,
                                           std::optional<int> max_tokens) const {
  const auto encode_text = [&](const char* field, std::string_view text, bool add_special_tokens) {
    try {
      if (max_tokens) refuse_if_far_too_long(tokenizer, field, text, *max_tokens);
      return tokenizer.encode(text, {prompt.add_special_tokens.value_or(add_special_tokens)});
    } catch (const RequestError& error) {  // The tokenizer cannot know where its text came from.
      throw RequestError(field, error.what(), error.reason());
    }
  };
  return std::visit(
      Overloaded{
          [](const std::vector<TokenId>& tokens) { return tokens; },
          [&](const std::string& text) { return encode_text("prompt", text, true); },
          [&](const Chat& chat) {
            if (!chat_template) {
              throw RequestError(
                  "messages",
                  why_no_template +
                      "; use /v1/completions, or start the server with --chat-template");
            }
            return encode_text("messages", chat_template->render_fitted(chat), false);
          },
      },
      prompt.content);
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
