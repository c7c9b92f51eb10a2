#include "gpu/buffers.hpp"

#include <utility>

#include "core/support/check.hpp"
#include "gpu/kernels/row_kernels.hpp"
#include "gpu/kernels/sizes.hpp"

namespace troupe::cuda {

Buffer Buffers::allocate(int max_rows, int width, Precision precision) {
  TROUPE_CHECK(max_rows >= 0 && width > 0);
  const std::int64_t count = std::int64_t{round_up(max_rows, padded_row_unit)} * stride_for(width);
  const Buffer buffer = storage_.add({max_rows, width, precision,
                                      queue_.zeros<std::byte>(count * size_of(narrow_dtype_)),
                                      queue_.zeros<std::byte>(count * size_of(DType::f32))});
  dtypes_[buffer] = DType::f32;
  return buffer;
}

DType Buffers::dtype_of(Buffer buffer) const {
  const bool recorded = recording_ && recording_->outputs.contains(buffer);
  return (recorded ? recording_->outputs : dtypes_).at(buffer);
}

std::byte* Buffers::to_read(Buffer buffer, DType dtype, int rows) {
  std::byte* const start = address(buffer, dtype, rows);
  if (recording_ && !recording_->outputs.contains(buffer)) {
    // Which type it will have is not known until the replay.
    recording_->inputs.push_back({buffer, dtype, rows});
  } else if (dtype_of(buffer) != dtype) {
    const Storage& storage = storage_[buffer];
    queue_.run(ConvertArgs{.dtype = narrow_dtype_,
                           .rows = rows,
                           .stride = stride_for(storage.width),
                           .widening = dtype == DType::f32,
                           .narrow = storage.narrow.get(),
                           .wide = as_floats(storage.wide.get())});
  }
  return start;
}

std::byte* Buffers::to_write(Buffer buffer, DType dtype, int rows) {
  std::byte* const start = address(buffer, dtype, rows);
  (recording_ ? recording_->outputs : dtypes_)[buffer] = dtype;
  return start;
}

std::byte* Buffers::to_update(Buffer buffer, DType dtype, int rows) {
  to_read(buffer, dtype, rows);
  return to_write(buffer, dtype, rows);
}

BufferUse Buffers::end_graph() {
  TROUPE_CHECK(recording_);
  return *std::exchange(recording_, std::nullopt);
}

void Buffers::prepare_replay(const BufferUse& use) {
  for (const BufferUse::Input& input : use.inputs) to_read(input.buffer, input.dtype, input.rows);
  for (const auto& [buffer, written] : use.outputs) dtypes_[buffer] = written;
}

std::byte* Buffers::address(Buffer buffer, DType dtype, int rows) const {
  const Storage& storage = storage_[buffer];
  TROUPE_CHECK(rows >= 0 && rows <= storage.max_rows);
  return (dtype == DType::f32 ? storage.wide : storage.narrow).get();
}

}  // namespace troupe::cuda
