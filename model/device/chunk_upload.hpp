// Makes up a device's batch from pieces of numbered sequences, for checks that have no scheduler.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/support/arithmetic.hpp"
#include "model/device/device.hpp"

namespace troupe {

/// Consecutive positions of one sequence.
struct Chunk {
  /// Makes the state just after `position` that of another sequence.
  struct Snapshot {
    int position = 0;
    int sequence = 0;
  };

  int sequence = 0;
  int first_position = 0;
  int rows = 1;
  std::optional<Snapshot> snapshot;
  int adapter = -1;
  int second_start = 0;
};

/// A sequence's contents are `token_at(sequence, position)`, and `block_at(sequence, index)` for
/// each entry of its table. Returns the rows of the batch.
template <class TokenAt, class BlockAt>
int upload_chunks(Device& device, std::span<const Chunk> chunks, int block_size,
                  const TokenAt& token_at, const BlockAt& block_at, TableShape table = {}) {
  std::vector<TokenId> tokens;
  std::vector<std::int32_t> positions;
  std::vector<Segment> segments;
  std::vector<BlockId> tables;
  std::vector<std::int32_t> snapshots;
  const auto add_table = [&](int sequence, int table_rows) {
    const auto offset = static_cast<int>(tables.size());
    for (int i = 0; i < table.size(table_rows); ++i) tables.push_back(block_at(sequence, i));
    return offset;
  };
  for (const auto& [sequence, first, rows, snapshot, adapter, second_start] : chunks) {
    segments.push_back({static_cast<int>(tokens.size()), rows, first,
                        add_table(sequence, divide_up(first + rows, block_size)), adapter,
                        second_start});
    for (int position = first; position < first + rows; ++position) {
      tokens.push_back(token_at(sequence, position));
      positions.push_back(position);
      const bool saves = snapshot && snapshot->position == position;
      snapshots.push_back(saves ? add_table(snapshot->sequence, 0) : -1);
    }
  }
  device.upload({tokens, positions, segments, tables, snapshots});
  return static_cast<int>(tokens.size());
}

}  // namespace troupe
