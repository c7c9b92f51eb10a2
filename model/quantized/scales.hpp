// Reads and checks what several formats keep beside their codes.
#pragma once

#include <array>
#include <string_view>

#include "model/quantized/format.hpp"

namespace troupe {

/// Twice the values of E2M1, so that they are whole. The scales are halved to match.
inline constexpr std::array<std::int8_t, 16> doubled_fp4{0, 1,  2,  3,  4,  6,  8,  12,
                                                         0, -1, -2, -3, -4, -6, -8, -12};

enum class ScaleAxes : std::uint8_t { outputs_first, inputs_first };

/// Fills in the scales and their spans, for the one of `tiles` that the tensor's shape shows.
/// Returns how many there are, as [runs of outputs, spans]. A byte is read as E8M0.
GridShape read_scales(StoredMatrix& matrix, std::string_view ending, std::span<const Tile> tiles,
                      MatrixParts& parts, ScaleAxes axes = ScaleAxes::outputs_first);

/// One finite number.
float read_single_scale(StoredMatrix& matrix, std::string_view ending);

/// A tensor of E4M3, in which no byte is NaN.
Grid read_e4m3(StoredMatrix& matrix, std::string_view ending, GridShape shape);

/// Some tools save zero points for floats too. If they are there, they must be zero.
void read_idle_zero_points(StoredMatrix& matrix, std::string_view ending, GridShape shape);

/// Which of `choices` packs a row of the matrix into `num_words` of 32 bits.
int find_bits(const StoredMatrix& matrix, std::string_view ending, std::int64_t num_words,
              std::span<const int> choices);

/// From a tensor that gives each input's group. Empty if the groups are runs of inputs.
std::vector<std::int32_t> read_input_order(StoredMatrix& matrix, std::string_view ending,
                                           const Codec& codec);

/// Keeps them only if some differ from the middle code, since a device is quicker without.
void set_zero_points(std::vector<std::uint8_t> zero_points, MatrixParts& parts);

}  // namespace troupe
