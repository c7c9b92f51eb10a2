#include "gpu/row_ops.hpp"

#include <algorithm>

#include "core/support/check.hpp"
#include "gpu/kernels/row_kernels.hpp"
#include "gpu/kernels/sizes.hpp"

namespace troupe::cuda {
namespace {

constexpr std::size_t gathered_per_launch = 1024;

}  // namespace

RowOps::RowOps(Buffers& buffers, Queue& queue)
    : dtype_(buffers.narrow_dtype()),
      buffers_(buffers),
      queue_(queue),
      gather_sources_(device_array<std::int32_t>(gathered_per_launch)),
      averaged_runs_(device_array<RowRun>(gathered_per_launch)) {}

void RowOps::add_norm(Buffer residual, std::optional<Buffer> delta, const LoadedNorm& norm,
                      Buffer out, int rows) {
  for (const Buffer buffer : {residual, delta.value_or(out), out}) {
    TROUPE_CHECK(buffers_.width(buffer) == norm.width);
  }
  queue_.run(AddNormArgs{.dtype = dtype_,
                         .rows = rows,
                         .width = norm.width,
                         .stride = stride_for(norm.width),
                         .kind = norm.kind,
                         .epsilon = norm.epsilon,
                         .weight = norm.weight.get(),
                         .bias = norm.bias.get(),
                         .delta_weight = norm.delta_weight.get(),
                         .residual_scale = norm.residual_scale,
                         .replaces_residual = norm.replaces_residual,
                         .residual = as_floats(buffers_.to_update(residual, DType::f32, rows)),
                         .delta = delta ? buffers_.to_read(*delta, dtype_, rows) : nullptr,
                         .out = buffers_.to_write(out, dtype_, rows)});
}

void RowOps::normalize(Buffer buffer, const LoadedNorm& norm, int rows) {
  TROUPE_CHECK(norm.kind == NormKind::rms && !norm.bias);
  TROUPE_CHECK(buffers_.width(buffer) == norm.width);
  queue_.run(NormalizeArgs{.dtype = dtype_,
                           .rows = rows,
                           .stride = stride_for(norm.width),
                           .num_groups = norm.width / norm.group_size,
                           .group_size = norm.group_size,
                           .epsilon = norm.epsilon,
                           .weight = norm.weight.get(),
                           .values = buffers_.to_update(buffer, dtype_, rows)});
}

void RowOps::combine(Buffer into, Buffer other, const Combination& how, int rows) {
  const int width = buffers_.width(into);
  const int other_width = buffers_.width(other);
  const int step = other_width == 1 ? 0 : 1;
  TROUPE_CHECK(how.first_column >= 0 && how.first_column + (width - 1) * step < other_width);
  queue_.run(CombineArgs{.dtype = dtype_,
                         .rows = rows,
                         .width = width,
                         .stride = stride_for(width),
                         .how = how,
                         .other_stride = stride_for(other_width),
                         .other_step = step,
                         .other = buffers_.to_read(other, dtype_, rows),
                         .into = buffers_.to_update(into, dtype_, rows)});
}

void RowOps::gather(Buffer in, std::span<const std::int32_t> rows, Buffer out) {
  TROUPE_CHECK(in != out && buffers_.width(in) == buffers_.width(out));
  for (const int row : rows) TROUPE_CHECK(row >= 0 && row < buffers_.max_rows(in));
  const DType dtype = buffers_.dtype_of(in);
  const std::int64_t row_bytes = stride_for(buffers_.width(in)) * size_of(dtype);
  const std::byte* from = buffers_.to_read(in, dtype, buffers_.max_rows(in));
  std::byte* to = buffers_.to_write(out, dtype, static_cast<int>(rows.size()));
  for (std::size_t first = 0; first < rows.size(); first += gathered_per_launch) {
    const std::size_t count = std::min(rows.size() - first, gathered_per_launch);
    queue_.upload(rows.subspan(first, count), gather_sources_.get());
    queue_.run(GatherArgs{static_cast<int>(count), static_cast<int>(row_bytes),
                          gather_sources_.get(), from, to + first * row_bytes});
  }
}

void RowOps::average(Buffer in, std::span<const RowRun> runs, Buffer out) {
  TROUPE_CHECK(in != out && buffers_.width(in) == buffers_.width(out));
  for (const RowRun& run : runs) {
    TROUPE_CHECK(run.first >= 0 && run.count > 0 && run.first + run.count <= buffers_.max_rows(in));
  }
  const DType dtype = buffers_.dtype_of(in);
  const int stride = stride_for(buffers_.width(in));
  const std::byte* from = buffers_.to_read(in, dtype, buffers_.max_rows(in));
  float* to = as_floats(buffers_.to_write(out, DType::f32, static_cast<int>(runs.size())));
  for (std::size_t first = 0; first < runs.size(); first += gathered_per_launch) {
    const std::size_t count = std::min(runs.size() - first, gathered_per_launch);
    queue_.upload(runs.subspan(first, count), averaged_runs_.get());
    queue_.run(AverageArgs{dtype, static_cast<int>(count), stride, averaged_runs_.get(), from,
                           to + first * stride},
               dtype == DType::f32 ? 1 : 0);
  }
}

}  // namespace troupe::cuda
