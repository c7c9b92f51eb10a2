// The tensors that together hold one quantized matrix. Their names share a stem, and a format asks
// for each by its ending.
#pragma once

#include <initializer_list>
#include <set>
#include <string>
#include <string_view>

#include "model/checkpoint/safetensors.hpp"
#include "model/quantized/grid.hpp"

namespace troupe {

using TypeNames = std::initializer_list<std::string_view>;

/// Which matrix of a tensor the model wants.
struct MatrixPlace {
  GridShape shape;              ///< [outputs, inputs]
  std::int64_t stack_size = 0;  ///< 0 if it stands alone.
  int index = 0;
  bool is_transposed = false;  ///< Each of the tensors is stored so.
};

/// Every fault is a SetupError that names the tensor. A stack and a transposition are undone here,
/// so that a format sees neither.
class StoredMatrix {
 public:
  StoredMatrix(const Safetensors& files, std::string stem, const MatrixPlace& place)
      : files_(files), stem_(std::move(stem)), place_(place) {}

  std::int64_t rows() const { return place_.shape.rows; }
  std::int64_t cols() const { return place_.shape.cols; }

  bool has(std::string_view ending) const { return files_.contains(name_of(ending)); }
  const TensorEntry& entry(std::string_view ending) const { return files_.entry(name_of(ending)); }
  /// A number counts as [1, 1], and a vector as one column.
  GridShape shape_of(std::string_view ending) const;

  Grid read(std::string_view ending, TypeNames types, GridShape shape);
  bool was_read(std::string_view ending) const { return read_.contains(name_of(ending)); }

  /// Throws "the tensor NAME `fault`".
  [[noreturn]] void refuse(std::string_view ending, std::string_view fault) const;
  /// `wanted` is in words, such as "[4, 2] or [4, 1]".
  [[noreturn]] void refuse_shape(std::string_view ending, std::string_view wanted) const;

 private:
  std::string name_of(std::string_view ending) const { return stem_ + std::string(ending); }
  bool is_stacked(const TensorShape& shape) const;

  const Safetensors& files_;
  std::string stem_;
  MatrixPlace place_;
  std::set<std::string> read_;
};

}  // namespace troupe
