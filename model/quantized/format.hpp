// The contract of a format: how its tensors are named, and how they become a matrix. Each function
// at the end is one file.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "model/quantized/matrix_parts.hpp"
#include "model/quantized/stored_matrix.hpp"

namespace troupe {

/// The endings follow one stem, such as "mlp.up_proj" or "mlp.up_proj.weight".
struct Format {
  std::string_view name_ending;  ///< Of the name by which the model asks for the matrix.
  std::string_view codes_ending;
  std::string_view codes_type;  ///< With the ending, it shows that a tensor is in this format.
  /// Each of these that is stored must be read, or the matrix is refused.
  std::vector<std::string_view> other_endings;
  std::function<MatrixParts(StoredMatrix&)> read;
  /// Its tensors lie the same way round even where the model's plain matrices are transposed.
  bool has_fixed_axes = false;
};

/// The weights that share a scale. 0 is all the rows, or all the columns.
struct Tile {
  int rows = 0;
  int cols = 0;  ///< A multiple of 16.

  bool operator==(const Tile&) const = default;
};

inline constexpr Tile whole_tensor{0, 0};
inline constexpr Tile whole_row{1, 0};

/// All that a config allows for one format. Each matrix's shapes show which of them it has.
struct Schemes {
  std::vector<Tile> tiles;
  std::vector<int> bits;
  bool needs_zero_points = false;
  bool needs_order = false;
};

Format fp8_format(const Schemes& schemes);
Format int8_format(const Schemes& schemes);
Format packed_integer_format(const Schemes& schemes);
Format awq_format(const Schemes& schemes);
/// Version 1 stores each zero point less one.
Format gptq_format(const Schemes& schemes, int version);

enum class Fp4Spelling : std::uint8_t { maker, compressed_tensors };
/// The maker is OpenAI.
Format mxfp4_format(Fp4Spelling spelling);
/// The maker is NVIDIA, whose tool is ModelOpt.
Format nvfp4_format(Fp4Spelling spelling);

}  // namespace troupe
