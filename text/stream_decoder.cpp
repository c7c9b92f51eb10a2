#include "text/stream_decoder.hpp"

#include <string_view>
#include <utility>

#include "core/support/utf8.hpp"
#include "text/tokenizer.hpp"

namespace troupe {

StreamDecoder::StreamDecoder(const Tokenizer& tokenizer, bool skip_special_tokens)
    : tokenizer_(&tokenizer), skip_special_tokens_(skip_special_tokens) {}

std::string StreamDecoder::push(TokenId token) {
  if (skip_special_tokens_ && tokenizer_->is_special(token)) return {};
  return push_as_text(token);
}

std::string StreamDecoder::push_as_text(TokenId token) {
  held_ += tokenizer_->token_bytes(token);
  std::string text;
  std::string_view rest = held_;
  while (!rest.empty()) {
    const Utf8Character character = first_character(rest);
    if (character.status == Utf8Character::Status::truncated) break;
    const bool whole = character.status == Utf8Character::Status::whole;
    text += whole ? rest.substr(0, character.size) : replacement_character;
    rest.remove_prefix(character.size);
  }
  held_.erase(0, held_.size() - rest.size());
  return text;
}

std::string StreamDecoder::finish() {
  return to_valid_utf8(std::exchange(held_, {}));
}

}  // namespace troupe
