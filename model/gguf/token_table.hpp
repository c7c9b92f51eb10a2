// A GGUF model's tokens, with their kinds and roles.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/checkpoint/json_fields.hpp"

namespace troupe::gguf {

enum class TokenKind : std::uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

struct TokenTable {
  /// Empty if the file has no tokens.
  explicit TokenTable(const JsonFields& metadata);

  int size() const { return static_cast<int>(spellings.size()); }

  /// By id, without the unused ones that pad the list to the embedding's size.
  std::vector<std::string> spellings;
  std::vector<TokenKind> kinds;
  std::optional<int> bos;
  std::optional<int> eos;
  std::optional<int> unknown;
  std::optional<int> padding;
  std::vector<int> ends;  ///< All that end the output, sorted.
};

}  // namespace troupe::gguf
