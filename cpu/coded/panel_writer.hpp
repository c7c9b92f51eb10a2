// Writes a piece's panels, in the layout that coded_weights.hpp describes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "cpu/coded/coded_weights.hpp"

namespace troupe::cpu {

std::int64_t panel_bytes_of(const Piece& piece, int columns);

class PanelWriter {
 public:
  PanelWriter(const Piece& piece, int columns) : piece_(piece), rows_(columns) {}

  /// `rows` are at most a panel's columns.
  void write(const TensorView& rows, std::byte* to);

 private:
  void read_rows(const TensorView& rows);
  std::byte* write_scales(std::vector<float> CodedRow::* field, int span, std::byte* to) const;
  std::byte* write_group(int group, std::byte* to) const;
  void write_step(int first_input, std::byte* to) const;

  const Piece& piece_;
  std::vector<CodedRow> rows_;  ///< One for each column. The codes of a float are its bytes.
};

}  // namespace troupe::cpu
