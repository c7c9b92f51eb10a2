#include "cpu/coded/panel_writer.hpp"

#include <bit>
#include <cstring>

#include "core/support/check.hpp"
#include "model/device/convert.hpp"

namespace troupe::cpu {
namespace {

constexpr int word_bytes = 4;
constexpr int step_vectors = 2 * step_inputs / word_bytes;

int scale_bytes(ScaleType type) {
  return type == ScaleType::f32 ? 4 : type == ScaleType::power_of_two ? 1 : 2;
}

bool has_sub_minimums(const Codec& codec) {
  return codec.has_minimums && codec.sub_scale_type != SubScaleType::none;
}

/// In bf16 the left and the right vector are interleaved, as `load_pair` takes them.
int place_of(int column, int columns, bool is_bf16) {
  return is_bf16 ? column % (columns / 2) * 2 + column / (columns / 2) : column;
}

void write_scale(float scale, ScaleType type, std::byte* to) {
  if (type == ScaleType::power_of_two) {
    // Only the exponent is kept, so what is below 2^-126 becomes 0.
    *to = static_cast<std::byte>(std::bit_cast<std::uint32_t>(scale) >> 23);
    return;
  }
  const DType half = type == ScaleType::f16 ? DType::f16 : DType::bf16;
  narrow({&scale, 1}, type == ScaleType::f32 ? DType::f32 : half, to);
}

/// Writes one lane of `Width` vectors, from as many bits of each code, starting at `first_bit`.
template <int Width>
void squeeze(const std::uint32_t* words, int first_bit, std::byte* lane, int vector_bytes) {
  constexpr std::uint32_t mask = 0x01010101U * ((1U << Width) - 1);
  constexpr int sharers = 8 / Width;
#pragma GCC unroll 8
  for (int vector = 0; vector < Width; ++vector) {
    std::uint32_t word = 0;
#pragma GCC unroll 8
    for (int at = 0; at < sharers; ++at)
      word |= (words[vector * sharers + at] >> first_bit & mask) << at * Width;
    std::memcpy(lane + vector * vector_bytes, &word, word_bytes);
  }
}

template <int Bits>
void write_integers(std::span<const CodedRow> rows, int first_input, std::byte* to) {
  constexpr int low_bits = low_bits_of(Bits);
  const int lanes = static_cast<int>(rows.size()) / 2;
  const int vector_bytes = lanes * word_bytes;
  for (int lane = 0; lane < lanes; ++lane, to += word_bytes) {
    const std::uint8_t* sides[] = {&rows[lane].codes[first_input],
                                   &rows[lanes + lane].codes[first_input]};
    std::uint32_t words[step_vectors];
#pragma GCC unroll 8
    for (int at = 0; at < step_vectors; ++at)
      std::memcpy(&words[at], sides[at % 2] + at / 2 * word_bytes, word_bytes);
    squeeze<low_bits>(words, 0, to, vector_bytes);
    if constexpr (Bits > low_bits)
      squeeze<Bits - low_bits>(words, low_bits, to + low_bits * vector_bytes, vector_bytes);
  }
}

template <int Bytes>
void write_floats(std::span<const CodedRow> rows, int first_input, bool is_bf16, std::byte* to) {
  const int columns = static_cast<int>(rows.size());
  for (int column = 0; column < columns; ++column) {
    const std::uint8_t* from = &rows[column].codes[first_input * Bytes];
    std::byte* place = to + place_of(column, columns, is_bf16) * Bytes;
#pragma GCC unroll 16
    for (int input = 0; input < step_inputs; ++input)
      std::memcpy(place + input * columns * Bytes, from + input * Bytes, Bytes);
  }
}

}  // namespace

std::int64_t panel_bytes_of(const Piece& piece, int columns) {
  const Codec& codec = piece.codec;
  const int span_bytes = scale_bytes(codec.scale_type) * (codec.has_minimums ? 2 : 1);
  const int group_bytes = int{codec.sub_scale_type != SubScaleType::none} +
                          int{has_sub_minimums(codec) && !codec.has_nibble_subs} +
                          int{codec.has_zero_points};
  const std::int64_t links = piece.form.num_links();
  return links * piece.link_bytes + columns * (divide_up(links, piece.span_links) * span_bytes +
                                               divide_up(links, piece.group_links) * group_bytes);
}

void PanelWriter::write(const TensorView& rows, std::byte* to) {
  read_rows(rows);
  const int steps = piece_.form.link_inputs / step_inputs;
  const int step_bytes = piece_.link_bytes / steps;
  for (int link = 0; link < piece_.form.num_links(); ++link) {
    if (link % piece_.span_links == 0) {
      const int span = link / piece_.span_links;
      to = write_scales(&CodedRow::scales, span, to);
      if (piece_.codec.has_minimums) to = write_scales(&CodedRow::minimums, span, to);
    }
    if (link % piece_.group_links == 0) to = write_group(link / piece_.group_links, to);
    for (int step = link * steps; step < (link + 1) * steps; ++step, to += step_bytes)
      write_step(step * step_inputs, to);
  }
}

/// Columns that only pad repeat the first.
void PanelWriter::read_rows(const TensorView& rows) {
  const std::int64_t size = piece_.float_type ? size_of(rows.dtype) : 1;
  for (std::int64_t index = 0; index < rows.rows; ++index) {
    CodedRow& row = rows_[index];
    if (rows.coded != nullptr) {
      rows.coded->read(rows.coded_row(index), rows.first_col, rows.cols, row);
    } else {
      row.scales = {1};
      row.codes.resize(rows.cols * size);
      for (std::int64_t col = 0; col < rows.cols; ++col)
        std::memcpy(&row.codes[col * size], rows.at(index, col), size);
    }
    row.codes.resize(round_up(rows.cols, step_inputs) * size);
  }
  std::fill(rows_.begin() + rows.rows, rows_.end(), rows_.front());
}

std::byte* PanelWriter::write_scales(std::vector<float> CodedRow::* field, int span,
                                     std::byte* to) const {
  const ScaleType type = piece_.codec.scale_type;
  const int columns = static_cast<int>(rows_.size());
  for (int column = 0; column < columns; ++column) {
    write_scale((rows_[column].*field)[span], type,
                to + place_of(column, columns, type == ScaleType::bf16) * scale_bytes(type));
  }
  return to + columns * scale_bytes(type);
}

std::byte* PanelWriter::write_group(int group, std::byte* to) const {
  const Codec& codec = piece_.codec;
  const auto write_bytes = [&](std::vector<std::uint8_t> CodedRow::* field) {
    for (const CodedRow& row : rows_) *to++ = std::byte{(row.*field)[group]};
  };
  if (codec.has_nibble_subs) {
    for (const CodedRow& row : rows_)
      *to++ = static_cast<std::byte>(row.sub_scales[group] | row.sub_minimums[group] << 4);
  } else {
    if (codec.sub_scale_type != SubScaleType::none) write_bytes(&CodedRow::sub_scales);
    if (has_sub_minimums(codec)) write_bytes(&CodedRow::sub_minimums);
  }
  if (codec.has_zero_points) write_bytes(&CodedRow::zero_points);
  return to;
}

void PanelWriter::write_step(int first_input, std::byte* to) const {
  const int bits = piece_.codec.bits;
  if (!piece_.has_integers()) {
    const auto write = bits == 8 ? write_floats<1> : bits == 16 ? write_floats<2> : write_floats<4>;
    return write(rows_, first_input, piece_.float_type == DType::bf16, to);
  }
  if (bits == 2) return write_integers<2>(rows_, first_input, to);
  if (bits == 3) return write_integers<3>(rows_, first_input, to);
  if (bits == 4) return write_integers<4>(rows_, first_input, to);
  if (bits == 5) return write_integers<5>(rows_, first_input, to);
  if (bits == 6) return write_integers<6>(rows_, first_input, to);
  TROUPE_CHECK(bits == 8);
  write_integers<8>(rows_, first_input, to);
}

}  // namespace troupe::cpu
