#include "model/quantized/scales.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>

#include <fmt/format.h>

#include "core/support/arithmetic.hpp"
#include "model/device/convert.hpp"

namespace troupe {
namespace {

constexpr std::string_view not_finite = "holds NaN or infinity; the checkpoint is damaged";

/// The last tile along each side may be cut short.
GridShape size_in(const StoredMatrix& matrix, Tile tile) {
  const auto side = [](std::int64_t wanted, std::int64_t all) {
    return wanted > 0 ? std::min(wanted, all) : all;
  };
  return {side(tile.rows, matrix.rows()), side(tile.cols, matrix.cols())};
}

GridShape count_tiles(const StoredMatrix& matrix, GridShape size, ScaleAxes axes) {
  const GridShape count{divide_up(matrix.rows(), size.rows), divide_up(matrix.cols(), size.cols)};
  return axes == ScaleAxes::inputs_first ? count.transposed() : count;
}

GridShape find_tile_size(const StoredMatrix& matrix, std::string_view ending,
                         std::span<const Tile> tiles, ScaleAxes axes) {
  const GridShape stored = matrix.shape_of(ending);
  std::optional<GridShape> found;
  std::set<std::string> others;
  for (const Tile tile : tiles) {
    const GridShape size = size_in(matrix, tile);
    if (const GridShape count = count_tiles(matrix, size, axes); count != stored) {
      others.insert(fmt::format("[{}, {}]", count.rows, count.cols));
    } else if (found && found != size) {
      matrix.refuse(ending, "fits two of the group sizes in config.json, so its own is unknown");
    } else {
      found = size;
    }
  }
  if (!found) matrix.refuse_shape(ending, fmt::format("{}", fmt::join(others, " or ")));
  return *found;
}

std::vector<float> widen_scales(const StoredMatrix& matrix, std::string_view ending,
                                const Grid& grid) {
  std::vector<float> scales(grid.size());
  if (const std::optional<DType> dtype = matrix.entry(ending).dtype) {
    widen(grid.data.get(), *dtype, scales);
  } else {
    // An exponent alone, of which the greatest is NaN. The least is below float32's own.
    std::ranges::transform(grid.bytes(), scales.begin(), [](std::byte exponent) {
      const auto bits = static_cast<std::uint32_t>(exponent) << 23;
      return bits == 0 ? 0x1p-127F : std::bit_cast<float>(bits);
    });
  }
  if (!all_finite(std::as_bytes(std::span(scales)), DType::f32)) matrix.refuse(ending, not_finite);
  return scales;
}

ScaleType scale_type_of(std::optional<DType> stored) {
  if (!stored) return ScaleType::power_of_two;
  if (stored == DType::f32) return ScaleType::f32;
  return stored == DType::f16 ? ScaleType::f16 : ScaleType::bf16;
}

/// NaN has all seven low bits set, so adding one to them carries into the eighth.
bool has_e4m3_nan(std::span<const std::byte> bytes) {
  constexpr std::uint64_t ones = 0x0101010101010101;
  std::uint64_t sums = 0;
  for (; bytes.size() >= sizeof sums; bytes = bytes.subspan(sizeof sums)) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data(), sizeof word);
    sums |= (word & 0x7F * ones) + ones;
  }
  for (const std::byte byte : bytes) sums |= (static_cast<std::uint64_t>(byte) & 0x7F) + 1;
  return (sums & 0x80 * ones) != 0;
}

}  // namespace

GridShape read_scales(StoredMatrix& matrix, std::string_view ending, std::span<const Tile> tiles,
                      MatrixParts& parts, ScaleAxes axes) {
  const GridShape size = find_tile_size(matrix, ending, tiles, axes);
  const GridShape count = count_tiles(matrix, size, axes);
  Grid grid = parts.codec.kind == CodeKind::table
                  ? matrix.read(ending, {"U8", "F8_E8M0"}, count)
                  : matrix.read(ending, {"F32", "BF16", "F16", "F8_E8M0"}, count);
  if (axes == ScaleAxes::inputs_first) grid = grid.transposed();
  parts.scales = widen_scales(matrix, ending, grid);
  parts.rows_per_scale = size.rows;
  parts.codec.span_size = size.cols < matrix.cols() ? static_cast<int>(size.cols) : 0;
  parts.codec.scale_type = scale_type_of(matrix.entry(ending).dtype);
  return grid.shape;
}

float read_single_scale(StoredMatrix& matrix, std::string_view ending) {
  return widen_scales(matrix, ending, matrix.read(ending, {"F32", "BF16", "F16"}, {1, 1}))[0];
}

Grid read_e4m3(StoredMatrix& matrix, std::string_view ending, GridShape shape) {
  Grid grid = matrix.read(ending, {"F8_E4M3"}, shape);
  if (has_e4m3_nan(grid.bytes())) matrix.refuse(ending, not_finite);
  return grid;
}

void read_idle_zero_points(StoredMatrix& matrix, std::string_view ending, GridShape shape) {
  if (!matrix.has(ending)) return;
  const Grid grid = matrix.read(ending, {"F8_E4M3", "I8", "U8", "F32", "BF16", "F16"}, shape);
  if (std::ranges::count(grid.bytes(), std::byte{0}) != std::ssize(grid.bytes()))
    matrix.refuse(ending, "is not all zero, but zero points are supported only for integers");
}

int find_bits(const StoredMatrix& matrix, std::string_view ending, std::int64_t num_words,
              std::span<const int> choices) {
  for (const int bits : choices) {
    if (divide_up(matrix.cols() * bits, 32) == num_words) return bits;
  }
  matrix.refuse_shape(ending,
                      fmt::format("{} inputs of {} bits", matrix.cols(),
                                  fmt::join(std::set(choices.begin(), choices.end()), " or ")));
}

std::vector<std::int32_t> read_input_order(StoredMatrix& matrix, std::string_view ending,
                                           const Codec& codec) {
  const std::int64_t num_inputs = matrix.cols();
  const std::int64_t size = codec.span_size > 0 ? codec.span_size : num_inputs;
  const Grid groups = matrix.read(ending, {"I32"}, {num_inputs, 1});
  std::vector<std::int64_t> num_members(divide_up(num_inputs, size));
  std::vector<std::int32_t> order(num_inputs);
  for (std::int32_t input = 0; input < num_inputs; ++input) {
    const auto group = groups.at<std::int32_t>(input, 0);
    const bool has_room = group >= 0 && group < std::ssize(num_members) &&
                          num_members[group] < std::min(size, num_inputs - group * size);
    if (!has_room) {
      matrix.refuse(
          ending, fmt::format("puts input {} in group {}, but it must fill {} groups of {}", input,
                              group, num_members.size(), size));
    }
    order[group * size + num_members[group]++] = input;
  }
  if (std::ranges::is_sorted(order)) order.clear();
  return order;
}

void set_zero_points(std::vector<std::uint8_t> zero_points, MatrixParts& parts) {
  const int middle = 1 << (parts.codec.bits - 1);
  parts.codec.has_zero_points = std::ranges::count(zero_points, middle) != std::ssize(zero_points);
  parts.codec.zero = parts.codec.has_zero_points ? 0 : middle;
  if (parts.codec.has_zero_points) parts.zero_points = std::move(zero_points);
}

}  // namespace troupe
