#include "cpu/lora/adapters.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/support/check.hpp"
#include "cpu/lora/reduce.hpp"
#include "cpu/runtime/simd.hpp"

namespace troupe::cpu {
namespace {

/// A task reads all of A once, so it should have enough rows to pay for that.
constexpr int max_task_rows = 24;

}  // namespace

void Adapters::reserve(const AdapterRoom& room,
                       const std::function<UpdateShape(Matrix)>& shape_of) {
  TROUPE_CHECK(slots_.empty() && room.num_slots > 0);
  slots_.resize(room.num_slots);
  int widest = 1;
  for (const auto& [matrix, num_modules] : room.matrices) {
    targets_[matrix] = {shape_of(matrix), num_modules * room.max_rank,
                        std::vector<PackedUpdate>(room.num_slots)};
    widest = std::max(widest, num_modules * room.max_rank);
  }
  reduced_ = Mapping(room.max_rows * Rows::stride_for(padded_rank(widest)) * size_of(DType::f32),
                     Pages::small);
  row_slots_.reserve(room.max_rows);
  sorted_rows_.reserve(room.max_rows);
  tasks_.reserve(room.max_rows);
  row_updates_.resize(room.max_rows);
}

void Adapters::load(int slot, std::span<const LowRankUpdate> updates) {
  TROUPE_CHECK(slot >= 0 && slot < std::ssize(slots_));
  for (auto& entry : targets_) entry.second.updates[slot] = {};
  slots_[slot] = Arena();
  for (const LowRankUpdate& update : updates) {
    Target& target = targets_.at(update.matrix);
    target.updates[slot] = pack_update(update, target.shape, slots_[slot]);
    TROUPE_CHECK(target.updates[slot].num_panels * 2 * vector_lanes() <=
                 padded_rank(target.max_rank));
  }
}

void Adapters::assign(std::span<const Segment> segments) {
  for (const Segment& segment : segments) TROUPE_CHECK(segment.adapter < std::ssize(slots_));
  if (slots_.empty()) return;
  row_slots_.clear();
  for (const Segment& segment : segments)
    row_slots_.insert(row_slots_.end(), segment.num_rows, segment.adapter);
  sorted_rows_.clear();
  for (int row = 0; row < std::ssize(row_slots_); ++row) {
    if (row_slots_[row] >= 0) sorted_rows_.push_back(row);
  }
  std::ranges::sort(sorted_rows_, {}, [&](int row) { return std::pair(row_slots_[row], row); });
  tasks_.clear();
  for (int at = 0; at < std::ssize(sorted_rows_); ++at) {
    const int slot = row_slots_[sorted_rows_[at]];
    if (tasks_.empty() || tasks_.back().slot != slot || tasks_.back().rows.size() == max_task_rows)
      tasks_.push_back({slot, {at, at}});
    ++tasks_.back().rows.end;
  }
}

const RowUpdate* Adapters::reduce(Matrix matrix, const Rows& in) {
  const auto found = tasks_.empty() ? targets_.end() : targets_.find(matrix);
  if (found == targets_.end()) return nullptr;
  const std::vector<PackedUpdate>& updates = found->second.updates;
  int panels = 0;
  for (const Task& task : tasks_) panels = std::max(panels, updates[task.slot].num_panels);
  if (panels == 0) return nullptr;
  TROUPE_CHECK(in.count == std::ssize(row_slots_) && in.count <= std::ssize(row_updates_));
  const int width = panels * 2 * vector_lanes();
  const Rows reduced{reduced_.data<float>(), in.count, width, Rows::stride_for(width)};
  pool_.run(static_cast<int>(tasks_.size()), [&](int index, int) {
    const auto& [slot, rows] = tasks_[index];
    reduce_rows(in, std::span(sorted_rows_).subspan(rows.first, rows.size()), updates[slot],
                reduced);
  });
  for (int row = 0; row < in.count; ++row) {
    const int slot = row_slots_[row];
    const bool gains = slot >= 0 && updates[slot].a != nullptr;
    row_updates_[row] = gains ? RowUpdate{updates[slot].factors.data(), reduced[row]} : RowUpdate{};
  }
  return row_updates_.data();
}

}  // namespace troupe::cpu
