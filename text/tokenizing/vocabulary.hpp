// The model's token spellings by id and its ids by spelling, in a few flat arrays.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/ids.hpp"
#include "text/tokenizing/spec.hpp"

namespace troupe::tokenizing {

/// A string for each id from 0 up.
class StringTable {
 public:
  void push_back(std::string_view text) {
    bytes_ += text;
    starts_.push_back(bytes_.size());
  }

  int size() const { return static_cast<int>(starts_.size()) - 1; }

  /// Empty for an id out of range.
  std::string_view operator[](TokenId id) const {
    if (id < 0 || id >= size()) return {};
    return {bytes_.data() + starts_[id], starts_[id + 1] - starts_[id]};
  }

 private:
  std::string bytes_;
  std::vector<std::uint32_t> starts_{0};
};

class Vocabulary {
 public:
  /// From an object of ids by spelling.
  explicit Vocabulary(const Spec& spec);
  /// From spellings in order of id. One that comes twice is found at its later id.
  explicit Vocabulary(const std::vector<std::string_view>& spellings);

  std::optional<TokenId> find(std::string_view spelling) const;
  const StringTable& spellings() const { return spellings_; }

  /// Less than `spellings().size()` if the ids have gaps.
  int num_tokens() const { return num_tokens_; }
  std::size_t max_spelling_bytes() const { return max_spelling_bytes_; }

 private:
  static constexpr TokenId free_slot = -1;

  /// Gives the next id to `spelling`.
  void add(std::string_view spelling);

  /// The slot that holds `spelling`, or the free one where it belongs.
  std::size_t probe(std::string_view spelling) const;

  int num_tokens_;
  std::size_t max_spelling_bytes_ = 0;
  StringTable spellings_;
  std::vector<TokenId> slots_;  ///< Open addressing, at most half full.
};

}  // namespace troupe::tokenizing
