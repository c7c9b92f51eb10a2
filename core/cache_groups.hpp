// What a model keeps in the cache for each sequence. All groups take their blocks from one pool.
#pragma once

#include <cstdint>
#include <vector>

#include "core/ids.hpp"

namespace troupe {

/// Layers whose blocks are taken, found and freed together.
struct CacheGroup {
  enum class Kind : std::uint8_t {
    full,    ///< Keys and values of every position.
    window,  ///< Those of the last `window` positions.
    state,   ///< Recurrent state, which stands for all the positions so far.
  };

  Kind kind = Kind::full;
  int width = 1;   ///< The blocks that hold `block_size` positions, or one state.
  int window = 0;  ///< A row sees this many positions, its own included.

  bool operator==(const CacheGroup&) const = default;
};

/// At least one. At most one is of state, and it comes last.
using CacheGroups = std::vector<CacheGroup>;

/// In a block table, for positions that have left their group's window.
inline constexpr BlockId no_block = -1;

/// The form of a sequence's block table: the blocks of its state, and then a row for each
/// `block_size` positions. A row has the blocks of the other groups, in their order.
struct TableShape {
  int state_width = 0;
  int row_width = 1;

  int size(int num_rows) const { return state_width + num_rows * row_width; }
};

inline TableShape table_shape(const CacheGroups& groups) {
  TableShape shape{.row_width = 0};
  for (const CacheGroup& group : groups) {
    (group.kind == CacheGroup::Kind::state ? shape.state_width : shape.row_width) += group.width;
  }
  return shape;
}

}  // namespace troupe
