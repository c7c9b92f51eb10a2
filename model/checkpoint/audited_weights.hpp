// Weights that note what is read of them, so that no tensor which matters goes unused in silence.
#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/checkpoint/weights.hpp"

namespace troupe {

/// Whether a tensor of this name cannot change a logit of any language model.
bool takes_no_part(std::string_view name);

/// For one reader: it is not thread-safe.
class AuditedWeights final : public Weights {
 public:
  explicit AuditedWeights(const Weights& weights) : weights_(weights) {}

  bool contains(const std::string& name) const override;
  std::optional<TensorShape> shape_of(const std::string& name) const override;
  Tensor matrix_at(const std::string& name, const TensorShape& shape, int index) const override;
  Tensor transposed_at(const std::string& name, const TensorShape& shape, int index) const override;
  std::vector<float> floats(const std::string& name, const TensorShape& shape) const override;
  std::vector<StoredTensor> stored() const override;

  /// Throws a SetupError that names the unread tensors, but for those that cannot change a logit
  /// and those that start with one of `unused`.
  void require_all_read(std::string_view family, std::span<const std::string> unused = {}) const;

 private:
  bool is_zero_bias(const StoredTensor& tensor) const;

  const Weights& weights_;
  mutable std::set<std::string> read_;
};

}  // namespace troupe
