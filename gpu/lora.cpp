#include "gpu/lora.hpp"

#include <algorithm>
#include <utility>

#include "core/support/check.hpp"
#include "gpu/kernels/sizes.hpp"
#include "model/device/convert.hpp"

namespace troupe::cuda {

void Adapters::reserve(const AdapterRoom& room,
                       const std::function<const LoadedMatrix&(Matrix)>& find) {
  TROUPE_CHECK(num_slots_ == 0 && room.num_slots > 0);
  num_slots_ = room.num_slots;
  max_rows_ = room.max_rows;
  const std::int64_t slots = num_slots_;
  const int b_stride = stride_for(room.max_rank);
  int widest = 0;
  for (const auto& [handle, num_modules] : room.matrices) {
    const LoadedMatrix& matrix = find(handle);
    const int ranks = num_modules * room.max_rank;
    const int outputs = matrix.stacked_outputs;
    Target target{
        .gate_start = stride_for(matrix.outputs),
        .updates = queue_.zeros<SlotUpdate>(slots),
        .a = device_array<std::byte>(slots * ranks * stride_for(matrix.inputs) * size_of(dtype_)),
        .b = device_array<std::byte>(slots * outputs * b_stride * size_of(dtype_)),
        .runs = device_array<RankRun>(slots * outputs)};
    target.factors = {matrix.inputs,        outputs,        ranks,          b_stride,
                      target.updates.get(), target.a.get(), target.b.get(), target.runs.get()};
    targets_.emplace(handle, std::move(target));
    widest = std::max(widest, ranks);
  }
  row_slots_.reserve(max_rows_);
  device_row_slots_ = device_array<std::int32_t>(max_rows_);
  reduced_ = device_array<float>(std::int64_t{max_rows_} * widest);
}

void Adapters::load(int slot, std::span<const LowRankUpdate> updates) {
  TROUPE_CHECK(slot >= 0 && slot < num_slots_);
  std::map<Matrix, SlotUpdate> loaded;
  for (const LowRankUpdate& update : updates) {
    const Target& target = targets_.at(update.matrix);
    const int total_rank = load_a(slot, update, target);
    loaded[update.matrix] = {total_rank, load_b(slot, update, target, total_rank)};
  }
  for (const auto& [matrix, target] : targets_)
    queue_.upload<SlotUpdate>({&loaded[matrix], 1}, target.updates.get() + slot);
}

void Adapters::upload(std::span<const Segment> segments) {
  for (const Segment& segment : segments) TROUPE_CHECK(segment.adapter < num_slots_);
  if (num_slots_ == 0) return;
  row_slots_.clear();
  for (const Segment& segment : segments)
    row_slots_.insert(row_slots_.end(), segment.num_rows, segment.adapter);
  row_slots_.resize(std::min<std::size_t>(row_slots_.size(), max_rows_));
  has_adapted_rows_ = std::ranges::any_of(row_slots_, [](int slot) { return slot >= 0; });
  queue_.upload<std::int32_t>(row_slots_, device_row_slots_.get());
}

void Adapters::add_updates(Matrix matrix, const std::byte* in, std::byte* products, DType out_dtype,
                           int rows) {
  const auto found = targets_.find(matrix);
  if (found == targets_.end()) return;
  TROUPE_CHECK(rows <= std::ssize(row_slots_));
  if (!has_adapted_rows_ && !queue_.is_recording()) return;  // A graph may later meet any rows.
  const SlotFactors& factors = found->second.factors;
  queue_.run(ReduceToRanksArgs{dtype_, rows, device_row_slots_.get(), factors, in, reduced_.get()});
  queue_.run(ExpandFromRanksArgs{dtype_, out_dtype, rows, device_row_slots_.get(), factors,
                                 reduced_.get(), products});
}

int Adapters::load_a(int slot, const LowRankUpdate& update, const Target& target) {
  const SlotFactors& factors = target.factors;
  const int stride = stride_for(factors.inputs);
  std::vector<float> values;
  for (const TensorView& part : update.a) {
    for (int row = 0; row < part.rows; ++row) {
      values.resize(values.size() + stride);
      widen_row(part, row, std::span(values).last(stride).first(factors.inputs));
    }
  }
  const auto total_rank = static_cast<int>(values.size() / stride);
  TROUPE_CHECK(total_rank <= factors.max_total_rank);
  upload_narrowed(values, target.a.get(), std::int64_t{slot} * factors.max_total_rank * stride);
  return total_rank;
}

int Adapters::load_b(int slot, const LowRankUpdate& update, const Target& target, int total_rank) {
  const SlotFactors& factors = target.factors;
  int stride = 0;
  for (const LowRankPiece& piece : update.b)
    stride = std::max(stride, stride_for(static_cast<int>(piece.b.cols)));
  TROUPE_CHECK(stride <= factors.max_b_stride);
  std::vector<float> values(std::int64_t{factors.outputs} * stride);
  std::vector<RankRun> runs(factors.outputs);
  for (const LowRankPiece& piece : update.b) {
    const std::int64_t first = piece.first_output + (piece.is_gate ? target.gate_start : 0);
    const auto rank = static_cast<int>(piece.b.cols);
    TROUPE_CHECK(first >= 0 && first + piece.b.rows <= factors.outputs);
    TROUPE_CHECK(piece.first_rank >= 0 && piece.first_rank + rank <= total_rank);
    for (int row = 0; row < piece.b.rows; ++row) {
      const std::span<float> own = std::span(values).subspan((first + row) * stride, rank);
      widen_row(piece.b, row, own);
      for (float& value : own) value *= piece.scale;
      runs[first + row] = {piece.first_rank, rank};
    }
  }
  const std::int64_t before = std::int64_t{slot} * factors.outputs;
  upload_narrowed(values, target.b.get(), before * factors.max_b_stride);
  queue_.upload<RankRun>(runs, target.runs.get() + before);
  return stride;
}

void Adapters::upload_narrowed(std::span<const float> values, std::byte* array,
                               std::int64_t first) {
  std::vector<std::byte> bytes(values.size() * size_of(dtype_));
  narrow(values, dtype_, bytes.data());
  queue_.upload<std::byte>(bytes, array + first * size_of(dtype_));
}

}  // namespace troupe::cuda
