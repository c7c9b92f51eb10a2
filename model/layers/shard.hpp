// How tensor parallelism divides heads and columns among ranks.
#pragma once

#include <algorithm>
#include <cstdint>

namespace troupe {

/// A run of heads or of columns.
struct Share {
  int first = 0;
  int count = 0;

  /// The columns of these heads.
  Share times(int size) const { return {first * size, count * size}; }
  Share after(int offset) const { return {offset + first, count}; }
};

struct Shard {
  int rank = 0;
  int size = 1;

  /// Never empty: where there is less than one each, neighbouring ranks get the same one.
  Share share_of(std::int64_t total) const {
    const auto first = static_cast<int>(total * rank / size);
    const auto end = static_cast<int>(total * (rank + 1) / size);
    return {first, std::max(end - first, 1)};
  }
};

}  // namespace troupe
