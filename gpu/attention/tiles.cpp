#include "gpu/attention/tiles.hpp"

#include <algorithm>
#include <utility>

#include "core/support/arithmetic.hpp"
#include "core/support/check.hpp"

namespace troupe::cuda {

void Tiler::make(const AttentionStep& step, const TileLimits& limits,
                 std::vector<AttentionTask>& tiles, std::vector<std::int32_t>& lists) {
  TROUPE_CHECK(step.sight.window == 0 || !step.sight.is_bidirectional);
  step_ = step;
  limits_ = limits;
  tiles_ = &tiles;
  lists_ = &lists;
  tiles.clear();
  lists.clear();
  list_readers();
  tiles_left_ = limits.max_tiles - static_cast<int>(tiles.size() + readers_.size());
  slots_left_ = limits.max_slots;
  queue_groups(readers_, [](const Reader& reader) { return reader.first; });
  while (!groups_.empty()) {
    const Group group = groups_.back();
    groups_.pop_back();
    share(group);
  }
  for (const Reader& reader : readers_) add_own_tiles(reader);
}

/// The other segments get their tiles at once.
void Tiler::list_readers() {
  readers_.clear();
  for (const Segment& segment : step_.segments) {
    const int last_position = segment.first_position + segment.num_rows - 1;
    const int first = divide_up(first_visible(last_position), limits_.block_size);
    const int end = segment.first_position / limits_.block_size;
    if (2 * segment.num_rows <= limits_.rows_per_tile &&
        (end - first) * limits_.block_size >= min_shared_keys) {
      readers_.push_back({&segment, &step_.blocks[segment.table_offset], first, end, first});
    } else {
      add_whole_tiles(segment);
    }
  }
}

template <class NextOf>
void Tiler::queue_groups(std::span<Reader> readers, const NextOf& next_of) {
  const auto has_next = [&](const Reader& reader) { return next_of(reader) < reader.end; };
  const auto next_block = [&](const Reader& reader) {
    return std::pair(next_of(reader), reader.table[next_of(reader)]);
  };
  const auto end = std::partition(readers.begin(), readers.end(), has_next);
  std::ranges::sort(readers.begin(), end, {}, next_block);
  for (auto first = readers.begin(); first != end;) {
    const auto last = std::find_if(first + 1, end, [&](const Reader& reader) {
      return next_block(reader) != next_block(*first);
    });
    if (last - first > 1) groups_.push_back({{first, last}, next_of(*first) + 1});
    first = last;
  }
}

/// A run that is too short is left to the smaller groups that go on from it.
void Tiler::share(const Group& group) {
  const Reader& leader = group.readers.front();
  int end = leader.end;
  for (const Reader& reader : group.readers.subspan(1)) {
    const BlockId* last = leader.table + std::min(end, reader.end);
    const BlockId* differs =
        std::mismatch(leader.table + group.agreed, last, reader.table + group.agreed).first;
    end = static_cast<int>(differs - leader.table);
  }
  if ((end - leader.shared_end) * limits_.block_size >= min_shared_keys &&
      take_room_to_share(group.readers)) {
    add_shared_tiles(group.readers, end);
  }
  queue_groups(group.readers, [end](const Reader& /*reader*/) { return end; });
}

/// Once a reader shares, its own tiles need slots too. With a window there are two of those.
bool Tiler::take_room_to_share(std::span<const Reader> readers) {
  const int own_tiles = step_.sight.window > 0 ? 2 : 1;
  const bool is_first = readers.front().shared_end == readers.front().first;
  int rows = 0;
  for (const Reader& reader : readers) rows += reader.segment->num_rows;
  const int slots = is_first ? rows * (1 + own_tiles) : rows;
  const int tiles = divide_up(rows, limits_.rows_per_tile) +
                    (is_first ? (own_tiles - 1) * static_cast<int>(readers.size()) : 0);
  if (slots > slots_left_ || tiles > tiles_left_) return false;
  slots_left_ -= slots;
  tiles_left_ -= tiles;
  return true;
}

void Tiler::add_shared_tiles(std::span<Reader> readers, int end) {
  const int first_block = readers.front().segment->table_offset + readers.front().shared_end;
  const int num_keys = (end - readers.front().shared_end) * limits_.block_size;
  const auto first_row = static_cast<int>(lists_->size());
  for (Reader& reader : readers) {
    const Segment& segment = *reader.segment;
    for (int row = 0; row < segment.num_rows; ++row) lists_->push_back(segment.first_row + row);
    reader.shared_end = end;
  }
  const auto end_row = static_cast<int>(lists_->size());
  for (int row = first_row; row < end_row; row += limits_.rows_per_tile) {
    const int count = std::min(limits_.rows_per_tile, end_row - row);
    tiles_->push_back({.first_row = row,
                       .num_rows = count,
                       .lists_rows = 1,
                       .first_slot = 0,
                       .first_block = first_block,
                       .num_keys = num_keys,
                       .first_seen = -count,
                       .last_seen = num_keys});
  }
}

/// Over what lies before and after the blocks that it shares.
void Tiler::add_own_tiles(const Reader& reader) {
  const Segment& segment = *reader.segment;
  if (reader.shared_end == reader.first) return add_whole_tiles(segment);
  const auto add = [&](int start, int end) {
    if (start == end) return;
    tiles_->push_back(own_tile(segment, 0, segment.num_rows, start, end));
    tiles_->back().first_slot = 0;
  };
  add(first_visible(segment.first_position), reader.first * limits_.block_size);
  add(reader.shared_end * limits_.block_size, segment.first_position + segment.num_rows);
}

void Tiler::add_whole_tiles(const Segment& segment) {
  for (int first = 0; first < segment.num_rows; first += limits_.rows_per_tile) {
    const int count = std::min(limits_.rows_per_tile, segment.num_rows - first);
    const int rows_seen = step_.sight.is_bidirectional ? segment.num_rows : first + count;
    tiles_->push_back(own_tile(segment, first, count, first_visible(segment.first_position + first),
                               segment.first_position + rows_seen));
  }
}

AttentionTask Tiler::own_tile(const Segment& segment, int first, int count, int start,
                              int end) const {
  const int block = start / limits_.block_size;
  const int first_key = block * limits_.block_size;
  const int own_key = segment.first_position + first - first_key;
  const Sight& sight = step_.sight;
  return {.first_row = segment.first_row + first,
          .num_rows = count,
          .first_block = segment.table_offset + block,
          .num_keys = end - first_key,
          .first_seen = sight.window > 0 ? own_key - sight.window + 1 : -count,
          .last_seen = sight.is_bidirectional ? end - first_key : own_key};
}

int Tiler::first_visible(int position) const {
  return step_.sight.window > 0 ? std::max(0, position - step_.sight.window + 1) : 0;
}

}  // namespace troupe::cuda
