// The steps that are timed, of a whole model and of attention alone.
#pragma once

#include <string>
#include <vector>

#include "core/step.hpp"

namespace troupe::test {

inline constexpr int block_size = 16;

struct Workload {
  /// Adds `count` sequences that each have `rows` new tokens after `cached` others. The first
  /// `shared` of those, in whole blocks, lie in the same blocks for all of them.
  Workload& add(int count, int cached, int rows, int shared = 0);

  int rows() const { return static_cast<int>(positions.size()); }
  /// The pairs of a row and a position that it sees.
  double pairs() const;

  std::string name;
  bool is_headline = false;
  bool cuts = false;  ///< It samples with top-k and top-p.
  std::vector<Segment> segments;
  std::vector<std::int32_t> positions;
  std::vector<BlockId> tables;
  int num_blocks = 0;     ///< It uses those below this.
  int num_positions = 0;  ///< In the cache, counting each shared one once.
  int longest = 0;
};

/// The first is a prompt with the most rows of any.
std::vector<Workload> list_workloads(bool is_tiny);

/// Copies that fill the blocks below `num_blocks` from those of the first workload. A cache of
/// zeros could be faster than a real one.
std::vector<BlockCopy> filling_copies(const Workload& first, int num_blocks);

}  // namespace troupe::test
