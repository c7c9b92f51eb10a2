// SentencePiece's normalization, which a file holds compiled: a trie of texts to replace.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizing/spec.hpp"

namespace troupe::tokenizing {

class CharacterMap {
 public:
  /// From a "precompiled_charsmap". One that is absent or empty changes nothing.
  explicit CharacterMap(const Spec& spec);

  std::string operator()(std::string_view text) const;

  std::size_t max_replacement_bytes() const;

 private:
  void append_cluster(std::string_view cluster, std::string& out) const;

  /// That of the shortest key which `text` starts with, as in the reference.
  std::optional<std::string_view> replacement(std::string_view text) const;

  std::vector<std::uint32_t> units_;  ///< A double array in the layout of darts-clone.
  std::string replacements_;          ///< Each ends in a zero byte.
};

}  // namespace troupe::tokenizing
