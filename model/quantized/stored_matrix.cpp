#include "model/quantized/stored_matrix.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/error.hpp"
#include "core/support/json.hpp"

namespace troupe {

bool StoredMatrix::is_stacked(const TensorShape& shape) const {
  return place_.stack_size > 0 && !shape.empty() && shape.front() == place_.stack_size;
}

GridShape StoredMatrix::shape_of(std::string_view ending) const {
  TensorShape shape = entry(ending).shape;
  if (is_stacked(shape)) {
    shape.erase(shape.begin());
  } else if (place_.stack_size > 0 && std::ranges::count(shape, 1) != std::ssize(shape)) {
    // Only a single number can serve the whole stack.
    refuse_shape(ending, fmt::format("a stack of {}", place_.stack_size));
  }
  if (shape.size() < 2) return {shape.empty() ? 1 : shape[0], 1};
  GridShape grid;
  if (shape.size() == 2) {
    grid = {shape[0], shape[1]};
  } else if (shape.size() == 3 && shape[2] == 16 && entry(ending).bytes > 0) {
    grid = {shape[0], shape[1] * 16};  // MXFP4's blocks.
  } else if (shape.size() == 4 && shape[1] == 1 && shape[3] == 1) {
    grid = {shape[0], shape[2]};  // ModelOpt's scales for blocks.
  } else {
    refuse_shape(ending, "a matrix");
  }
  return place_.is_transposed ? grid.transposed() : grid;
}

Grid StoredMatrix::read(std::string_view ending, TypeNames types, GridShape shape) {
  const TensorEntry& stored = entry(ending);
  if (std::ranges::count(types, stored.dtype_name) == 0) {
    refuse(ending, fmt::format("has type {}, but it must be {}", quote(stored.dtype_name),
                               fmt::join(types, " or ")));
  }
  const GridShape as_stored = place_.is_transposed ? shape.transposed() : shape;
  if (shape_of(ending) != shape)
    refuse_shape(ending, fmt::format("[{}, {}]", as_stored.rows, as_stored.cols));
  read_.insert(stored.name);
  const Grid grid{is_stacked(stored.shape)
                      ? files_.map(stored.name, place_.index, place_.stack_size)
                      : files_.map(stored.name, 0, 1),
                  as_stored, element_bytes(stored.dtype_name)};
  return place_.is_transposed ? grid.transposed() : grid;
}

void StoredMatrix::refuse(std::string_view ending, std::string_view fault) const {
  throw SetupError(fmt::format("the tensor {} {}", name_of(ending), fault));
}

void StoredMatrix::refuse_shape(std::string_view ending, std::string_view wanted) const {
  refuse(ending, fmt::format("has shape [{}], but config.json implies {}",
                             fmt::join(entry(ending).shape, ", "), wanted));
}

}  // namespace troupe
