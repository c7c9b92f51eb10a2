// What the layers of one rank share on its device, each made when it is first asked for.
#pragma once

#include <map>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

#include "model/config.hpp"
#include "model/device/device.hpp"
#include "model/layers/adaptable.hpp"

namespace troupe {

class Workspace {
 public:
  Workspace(Device& device, std::span<const RopeConfig> ropes, int max_rows, int max_positions)
      : device_(device), configs_(ropes), max_rows_(max_rows), max_positions_(max_positions) {}

  int max_rows() const { return max_rows_; }

  /// Layers that ask for the same role and width get the same buffer.
  Buffer buffer(std::string_view role, int width, Precision precision = Precision::usual) {
    const auto [place, is_new] = buffers_.try_emplace({role, width, precision});
    if (is_new) place->second = device_.allocate(max_rows_, width, precision);
    return place->second;
  }

  /// For a matrix that `linear` applies to all of a step's rows, which adapters may then change.
  Matrix load_matrix(const MatrixSpec& spec) {
    const Matrix matrix = device_.load_matrix(spec);
    adaptable_.push_back(describe_adaptable(matrix, spec));
    return matrix;
  }

  const std::vector<AdaptableMatrix>& adaptable() const { return adaptable_; }

  Rope rope(int index) {
    const auto [place, is_new] = ropes_.try_emplace(index);
    if (is_new) place->second = device_.load_rope(configs_[index].spec(max_positions_));
    return place->second;
  }

 private:
  Device& device_;
  std::span<const RopeConfig> configs_;
  int max_rows_;
  int max_positions_;
  std::map<std::tuple<std::string_view, int, Precision>, Buffer> buffers_;
  std::map<int, Rope> ropes_;
  std::vector<AdaptableMatrix> adaptable_;
};

}  // namespace troupe
