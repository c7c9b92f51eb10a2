// How large a checkpoint's weights are, before they are read and while they are.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "model/checkpoint/weights.hpp"

namespace troupe {

/// The least that one replica needs for them on any device, so that no model which fits is refused.
/// `quantization` is the flag's value.
std::int64_t least_weight_bytes(const Weights& weights, const ModelConfig& config,
                                std::optional<DType> convert_to, std::string_view quantization);

/// Counts the stored bytes of the matrices that one reader takes. It is not thread-safe.
class CountedWeights final : public Weights {
 public:
  CountedWeights(const Weights& weights, const ModelConfig& config);

  std::int64_t total_bytes() const { return total_bytes_; }
  /// It is told the bytes so far after each matrix, unless there are none to read.
  std::function<void(std::int64_t)> on_progress;

  bool contains(const std::string& name) const override { return weights_.contains(name); }
  std::optional<TensorShape> shape_of(const std::string& name) const override {
    return weights_.shape_of(name);
  }
  Tensor matrix_at(const std::string& name, const TensorShape& shape, int index) const override;
  Tensor transposed_at(const std::string& name, const TensorShape& shape, int index) const override;
  std::vector<float> floats(const std::string& name, const TensorShape& shape) const override {
    return weights_.floats(name, shape);
  }
  std::vector<StoredTensor> stored() const override { return weights_.stored(); }

 private:
  Tensor counted(Tensor tensor, const std::string& name, const TensorShape& shape) const;

  const Weights& weights_;
  std::map<std::string, std::int64_t> bytes_;
  std::int64_t total_bytes_ = 0;
  mutable std::int64_t done_bytes_ = 0;
};

}  // namespace troupe
