// Turns a choice's tokens into text as they come.
#pragma once

#include <string>

#include "core/ids.hpp"

namespace troupe {

class Tokenizer;

/// The text continues a prompt, so the first token keeps its leading space.
class StreamDecoder {
 public:
  /// `tokenizer` must outlive the decoder.
  StreamDecoder(const Tokenizer& tokenizer, bool skip_special_tokens);

  /// Gives only whole UTF-8: a split character is held, and invalid bytes become U+FFFD.
  std::string push(TokenId token);
  /// The same, but it never skips the token.
  std::string push_as_text(TokenId token);

  /// U+FFFD if a character was left unfinished, else nothing.
  std::string finish();

 private:
  const Tokenizer* tokenizer_;
  bool skip_special_tokens_;
  std::string held_;  ///< The first one to three bytes of a character.
};

}  // namespace troupe
