// Text to tokens and back, by the pipeline that a tokenizer.json describes.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/ids.hpp"

namespace troupe {

struct EncodeOptions {
  bool add_special_tokens = true;  ///< Those that the model expects around a text, such as "<s>".
};

/// The tokens of two texts as one prompt.
struct TokenPair {
  std::vector<TokenId> tokens;
  int second_start = 0;  ///< The first position of token type 1; 0 if there is none.
};

/// Every const method is thread-safe.
class Tokenizer {
 public:
  /// Throws SetupError, naming the unknown component or the fault.
  explicit Tokenizer(std::string_view tokenizer_json);
  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;
  ~Tokenizer();

  /// Throws RequestError for invalid UTF-8, or at a limit of the regex engine. Never truncates or
  /// pads, whatever the file says.
  std::vector<TokenId> encode(std::string_view text, EncodeOptions options = {}) const;

  /// Decodes a whole text, so a space that encoding put in front is dropped again. Special tokens
  /// are kept, and an id with no token gives nothing. Throws RequestError at a limit of the regex
  /// engine.
  std::string decode(std::span<const TokenId> tokens) const;

  /// The raw bytes that a token stands for in mid text: a leading space is kept, a byte token is
  /// its byte and a special token its text. Empty for an id with no token.
  std::string_view token_bytes(TokenId token) const;

  /// Whether a request's `skip_special_tokens` drops this token.
  bool is_special(TokenId token) const;

  /// By the vocabulary's spelling, such as "<|im_end|>".
  std::optional<TokenId> find(std::string_view token) const;

  /// The reverse of `find`. Empty for an id with no token.
  std::string_view spelling(TokenId token) const;

  /// The highest id + 1.
  int size() const;

  /// The length of the longest `token_bytes`.
  int max_token_bytes() const;

  /// A text's tokens, with the special ones that the model expects around them.
  std::vector<TokenId> framed(std::span<const TokenId> text) const;

  /// The same for two texts, as a cross-encoder reads them.
  TokenPair framed(std::span<const TokenId> first, std::span<const TokenId> second) const;

  /// False if one token may stand for any length of text, as WordPiece's for an unknown word does.
  bool spells_all_text() const;

 private:
  struct Pipeline;
  std::unique_ptr<const Pipeline> pipeline_;
};

}  // namespace troupe
