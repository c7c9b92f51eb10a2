// The last few tokens of a text.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "core/ids.hpp"

namespace troupe {

class TokenTail {
 public:
  explicit TokenTail(std::size_t size = 0) : size_(size) { tokens_.reserve(2 * size); }

  void push(TokenId token) {
    if (size_ == 0) return;
    if (tokens_.size() == 2 * size_) tokens_.erase(tokens_.begin(), tokens_.begin() + size_);
    tokens_.push_back(token);
  }

  /// At least `size` of them, once there have been so many.
  std::span<const TokenId> tokens() const { return tokens_; }

  /// `run` is no longer than `size`.
  bool ends_with(std::span<const TokenId> run) const {
    return run.size() <= tokens_.size() && std::ranges::equal(tokens().last(run.size()), run);
  }

 private:
  std::size_t size_;
  std::vector<TokenId> tokens_;
};

}  // namespace troupe
