// Makes up a device's batch from pieces of numbered sequences, for checks that have no scheduler.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/device/device.hpp"

namespace troupe {

/// Consecutive positions of one sequence.
struct Chunk {
  int sequence = 0;
  int first_position = 0;
  int rows = 1;
};

/// A sequence's contents are `token_at(sequence, position)` and `block_at(sequence, index)`.
/// Returns the rows of the batch.
template <class TokenAt, class BlockAt>
int upload_chunks(Device& device, std::span<const Chunk> chunks, int block_size,
                  const TokenAt& token_at, const BlockAt& block_at) {
  std::vector<TokenId> tokens;
  std::vector<std::int32_t> positions;
  std::vector<Segment> segments;
  std::vector<BlockId> tables;
  for (const auto& [sequence, first, rows] : chunks) {
    segments.push_back(
        {static_cast<int>(tokens.size()), rows, first, static_cast<int>(tables.size())});
    for (int position = first; position < first + rows; ++position) {
      tokens.push_back(token_at(sequence, position));
      positions.push_back(position);
    }
    for (int i = 0; i * block_size < first + rows; ++i) tables.push_back(block_at(sequence, i));
  }
  device.upload({tokens, positions, segments, tables});
  return static_cast<int>(tokens.size());
}

}  // namespace troupe
