// Estimates of a reply's length, which claim its room and choose the lane that writes it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "api/http/lanes.hpp"
#include "core/ids.hpp"

namespace troupe {

class BufferShare;
class Tokenizer;
struct Request;
struct RequestLimits;
struct RequestRecord;

/// About what a JSON value takes in a reply.
inline constexpr int bytes_per_value = 8;
/// What a number of a pooled vector takes, as it is held and then written.
inline constexpr int bytes_per_pooled_value = 20;
/// About how many a choice has apart from its tokens.
inline constexpr int values_per_choice = 25;

/// What `text` takes inside a JSON string.
std::int64_t escaped_size(std::string_view text);
/// The same, for the text of some tokens.
std::int64_t escaped_size(std::span<const TokenId> tokens, const Tokenizer& tokenizer);

/// What a reply holds beside the text that is drawn.
struct ReplyExtras {
  bool has_prompt_text = false;         ///< In each choice.
  std::int64_t echo_bytes = 0;          ///< Other text of the request, in each choice.
  int num_prompt_lists = 0;             ///< How often each prompt's tokens are listed.
  std::optional<int> num_alternatives;  ///< Unset without logprobs.
  std::int64_t settings_bytes =
      0;  ///< Fields of the request that are sent back, every copy counted.
  bool stream_keeps_output = false;  ///< Its last event has all of the output again.
};

/// Of a generation's reply, in bytes. The request need not be valid.
class ReplySize {
 public:
  ReplySize(const Request& request, const ReplyExtras& extras, const Tokenizer& tokenizer);

  /// Whether it has some of the request again, as text, token ids or logprobs.
  bool repeats_request() const { return echo_bytes_ > 0 || num_prompt_lists_ > 0; }
  /// What that takes, with a guess at the number of tokens in a text.
  std::int64_t of_repeats() const { return of_repeats(guessed_prompt_tokens_); }
  std::int64_t of_token() const { return bytes_per_token_; }
  std::int64_t of_whole(const RequestRecord& record) const;
  /// What a stream holds on to for each token.
  std::int64_t of_kept_token() const { return keeps_output_ ? bytes_per_token_ : 0; }
  /// The background, if one event may be long.
  Lane lane_of_stream() const;

 private:
  std::int64_t of_repeats(std::int64_t prompt_tokens) const;

  // In floating point, since limits that were raised could overflow the products.
  double echo_bytes_ = 0;
  double num_prompt_lists_ = 0;  ///< How often each prompt's tokens are listed.
  std::int64_t guessed_prompt_tokens_ = 0;
  std::int64_t bytes_per_token_ = bytes_per_value;
  std::int64_t settings_bytes_;
  bool keeps_output_;
};

/// For what takes many times its size in the body, and costs the model nothing. Throws
/// RequestError.
void claim_room(const Request& request, const ReplySize& size, const RequestLimits& limits,
                BufferShare& share);

}  // namespace troupe
