#include "api/dialect/reply_size.hpp"

#include <algorithm>
#include <limits>

#include "api/http/buffer_budget.hpp"
#include "core/request.hpp"
#include "core/request_limits.hpp"
#include "metrics/record.hpp"
#include "text/tokenizer.hpp"

namespace troupe {
namespace {

constexpr int values_per_logprob = 8;

/// The text of a completion's prompt, of which at most the last `num_kept` tokens remain.
std::int64_t echo_size(const Prompt& prompt, std::size_t num_kept, const Tokenizer& tokenizer) {
  if (const auto* tokens = std::get_if<std::vector<TokenId>>(&prompt.content))
    return escaped_size(std::span(*tokens).last(std::min(tokens->size(), num_kept)), tokenizer);
  const std::string_view text = std::get<std::string>(prompt.content);
  const std::size_t size = std::min(text.size(), num_kept * tokenizer.max_token_bytes());
  return escaped_size(text.substr(text.size() - size));
}

}  // namespace

std::int64_t escaped_size(std::string_view text) {
  std::int64_t size = 0;
  for (const unsigned char byte : text) {
    const bool has_short_escape =
        byte == '"' || byte == '\\' || (byte >= '\b' && byte <= '\r' && byte != '\v');
    size += has_short_escape ? 2 : byte < ' ' ? 6 : 1;
  }
  return size;
}

std::int64_t escaped_size(std::span<const TokenId> tokens, const Tokenizer& tokenizer) {
  std::int64_t size = 0;
  for (const TokenId token : tokens) size += escaped_size(tokenizer.token_bytes(token));
  return size;
}

ReplySize::ReplySize(const Request& request, const ReplyExtras& extras, const Tokenizer& tokenizer)
    : num_prompt_lists_(extras.num_prompt_lists),
      settings_bytes_(extras.settings_bytes),
      keeps_output_(extras.stream_keeps_output) {
  const int truncation = request.truncate_prompt_tokens.value_or(0);
  const std::int64_t num_kept = truncation > 0 ? truncation : std::numeric_limits<int>::max();
  std::int64_t echo_bytes = extras.echo_bytes;
  for (const Prompt& prompt : request.prompts) {
    constexpr int prompt_bytes_per_token = sizeof(TokenId);  // And about as many in text.
    guessed_prompt_tokens_ += std::min(prompt.size_bytes() / prompt_bytes_per_token, num_kept);
    if (extras.has_prompt_text) echo_bytes += echo_size(prompt, num_kept, tokenizer);
  }
  const double n = std::max(request.n, 0);
  echo_bytes_ = n * echo_bytes;
  if (const auto alternatives = extras.num_alternatives)
    bytes_per_token_ *= values_per_logprob * (std::int64_t{std::max(*alternatives, 0)} + 1);
}

std::int64_t ReplySize::of_whole(const RequestRecord& record) const {
  return of_repeats(record.prompt_tokens) + record.timeline.output_tokens * bytes_per_token_ +
         std::ssize(record.choices) * values_per_choice * bytes_per_value;
}

Lane ReplySize::lane_of_stream() const {
  const bool keeps_logprobs = of_kept_token() > bytes_per_value;
  return repeats_request() || keeps_logprobs ? Lane::background : lane_for(settings_bytes_);
}

std::int64_t ReplySize::of_repeats(std::int64_t prompt_tokens) const {
  return static_cast<std::int64_t>(std::min(
      echo_bytes_ + settings_bytes_ + num_prompt_lists_ * prompt_tokens * bytes_per_token_, 1e18));
}

void claim_room(const Request& request, const ReplySize& size, const RequestLimits& limits,
                BufferShare& share) {
  constexpr int bytes_per_stop_byte = 32;  // In the automaton that finds them.
  std::int64_t stop_bytes = 0;
  for (const std::string& stop : request.stop) {  // The engine refuses a longer one by its limit.
    if (std::ssize(stop) <= limits.max_stop_string_bytes) stop_bytes += std::ssize(stop);
  }
  share.claim(stop_bytes * bytes_per_stop_byte, "its stop strings");
  share.claim(size.of_repeats(), "the copies of the prompt in its reply");
}

}  // namespace troupe
