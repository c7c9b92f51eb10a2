// Groups a step's rows into tiles: rows that one thread block can hold, with all the keys that they
// read together. Rows whose tables start with the same blocks read those in a tile that they share.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/ids.hpp"
#include "core/step.hpp"
#include "gpu/kernels/attention_task.hpp"

namespace troupe::cuda {

/// Which positions of its sequence a row sees.
struct Sight {
  int window = 0;                 ///< This many up to its own; 0 is all up to its own.
  bool is_bidirectional = false;  ///< All up to the end of its segment, and there is no window.

  bool operator==(const Sight&) const = default;
};

/// A step, as one layer sees it.
struct AttentionStep {
  /// The blocks of a segment's positions are consecutive in `blocks`, from its `table_offset`.
  std::span<const Segment> segments;
  std::span<const BlockId> blocks;
  Sight sight;
};

struct TileLimits {
  int block_size = 0;
  int rows_per_tile = 0;
  // Sharing stops short of these two.
  int max_tiles = 0;  ///< At least the step's rows.
  int max_slots = 0;
};

class Tiler {
 public:
  /// A shorter run is not worth a partial result for each row that shares it.
  static constexpr int min_shared_keys = 128;

  /// Replaces both vectors' contents. A tile whose rows are in other tiles too has a `first_slot`
  /// of 0, and any other has `no_slot`.
  void make(const AttentionStep& step, const TileLimits& limits, std::vector<AttentionTask>& tiles,
            std::vector<std::int32_t>& lists);

 private:
  /// A segment that is short enough to share a tile. The numbers are of blocks in its table.
  struct Reader {
    const Segment* segment;
    const BlockId* table;
    int first;       ///< All its rows see the whole of each block from here...
    int end;         ///< ...up to here.
    int shared_end;  ///< Shared tiles have those from `first` up to here.
  };

  /// Readers with the same `shared_end`, whose tables agree from there up to `agreed`.
  struct Group {
    std::span<Reader> readers;
    int agreed;
  };

  void list_readers();
  /// Queues each set of two or more of these readers that have the same next block.
  template <class NextOf>
  void queue_groups(std::span<Reader> readers, const NextOf& next_of);
  void share(const Group& group);
  bool take_room_to_share(std::span<const Reader> readers);
  void add_shared_tiles(std::span<Reader> readers, int end);
  void add_own_tiles(const Reader& reader);
  void add_whole_tiles(const Segment& segment);
  /// Of a segment's rows from `first` on, over its positions from `start` up to `end`.
  AttentionTask own_tile(const Segment& segment, int first, int count, int start, int end) const;
  int first_visible(int position) const;

  AttentionStep step_;
  TileLimits limits_;
  std::vector<AttentionTask>* tiles_ = nullptr;
  std::vector<std::int32_t>* lists_ = nullptr;
  std::vector<Reader> readers_;
  std::vector<Group> groups_;
  int tiles_left_ = 0;
  int slots_left_ = 0;
};

}  // namespace troupe::cuda
