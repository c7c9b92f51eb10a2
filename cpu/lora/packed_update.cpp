#include "cpu/lora/packed_update.hpp"

#include <algorithm>
#include <cstdint>

#include "core/support/check.hpp"
#include "cpu/runtime/simd.hpp"
#include "model/device/convert.hpp"

namespace troupe::cpu {
namespace {

/// Returns the number of A's rows.
int pack_a(const LowRankUpdate& update, int inputs, Arena& arena, PackedUpdate& packed) {
  const int width = 2 * vector_lanes();
  int total = 0;
  for (const TensorView& part : update.a) total += static_cast<int>(part.rows);
  auto* a = arena.allocate<float>(std::int64_t{padded_rank(total)} * inputs);
  packed.a = a;
  packed.num_panels = padded_rank(total) / width;
  std::vector<float> values(inputs);
  for (int rank = 0; const TensorView& part : update.a) {
    for (int row = 0; row < part.rows; ++row, ++rank) {
      widen_row(part, row, values);
      float* column = a + std::int64_t{rank / width} * inputs * width + rank % width;
      for (int input = 0; input < inputs; ++input) column[input * width] = values[input];
    }
  }
  return total;
}

Range outputs_within(const LowRankPiece& piece, const OutputVector& vector) {
  if (piece.is_gate != vector.is_gate) return {};
  return vector.outputs.within(
      Range{0, static_cast<int>(piece.b.rows)}.shifted(piece.first_output));
}

VectorFactor pack_b(const LowRankUpdate& update, const OutputVector& vector, Arena& arena) {
  Range ranks;
  for (const LowRankPiece& piece : update.b) {
    if (outputs_within(piece, vector).size() <= 0) continue;
    const Range own{piece.first_rank / rank_unit * rank_unit,
                    round_up(piece.first_rank + static_cast<int>(piece.b.cols), rank_unit)};
    ranks = ranks.size() == 0 ? own : ranks.joined(own);
  }
  if (ranks.size() == 0) return {};
  const int lanes = vector_lanes();
  auto* b = arena.allocate<float>(ranks.size() * lanes);
  std::vector<float> values;
  for (const LowRankPiece& piece : update.b) {
    const Range outputs = outputs_within(piece, vector);
    for (int output = outputs.first; output < outputs.end; ++output) {
      values.resize(piece.b.cols);
      widen_row(piece.b, output - piece.first_output, values);
      float* column = b + (piece.first_rank - ranks.first) * lanes + output - vector.outputs.first;
      for (int rank = 0; rank < piece.b.cols; ++rank)
        column[rank * lanes] = values[rank] * piece.scale;
    }
  }
  return {b, ranks};
}

}  // namespace

int padded_rank(int rank) {
  return round_up(rank, std::max(2 * vector_lanes(), rank_unit));
}

PackedUpdate pack_update(const LowRankUpdate& update, const UpdateShape& shape, Arena& arena) {
  PackedUpdate packed;
  const int total = pack_a(update, shape.inputs, arena, packed);
  for (const LowRankPiece& piece : update.b)
    TROUPE_CHECK(piece.first_rank >= 0 && piece.first_rank + piece.b.cols <= total);
  packed.factors.reserve(shape.vectors.size());
  for (const OutputVector& vector : shape.vectors)
    packed.factors.push_back(pack_b(update, vector, arena));
  return packed;
}

}  // namespace troupe::cpu
