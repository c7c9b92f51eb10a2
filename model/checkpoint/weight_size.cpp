#include "model/checkpoint/weight_size.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "model/checkpoint/audited_weights.hpp"

namespace troupe {
namespace {

/// Leaves out a tied head too, which is mostly a copy of the embedding.
std::vector<StoredTensor> tensors_in_use(const Weights& weights, const ModelConfig& config) {
  std::vector<std::string> unused;
  for (const WeightRoot& root : config.names.roots) {
    if (config.tied_embeddings || config.pooler) unused.push_back(fmt::format("{}.", root.head));
    for (const std::string& start : config.names.unused)
      unused.push_back(fmt::format("{}{}.{}", root.prefix, root.layers, start));
  }
  std::vector<StoredTensor> tensors = weights.stored();
  std::erase_if(tensors, [&](const StoredTensor& tensor) {
    const auto starts_it = [&](const std::string& start) { return tensor.name.starts_with(start); };
    return takes_no_part(tensor.name) || std::ranges::any_of(unused, starts_it);
  });
  return tensors;
}

}  // namespace

std::int64_t least_weight_bytes(const Weights& weights, const ModelConfig& config,
                                std::optional<DType> convert_to, std::string_view quantization) {
  std::optional<double> bytes_each;
  if (convert_to) bytes_each = size_of(*convert_to);
  if (quantization == "int8") bytes_each = 1;
  if (quantization == "int4") bytes_each = 0.5;
  double total = 0;
  for (const StoredTensor& tensor : tensors_in_use(weights, config)) {
    double count = 1;
    for (const std::int64_t size : tensor.shape) count *= size;
    const double stored = tensor.bytes;
    // Nothing that is stored has more elements than bytes, whatever an unknown type's shape says.
    total += tensor.is_quantized || !bytes_each ? stored : std::min(count, stored) * *bytes_each;
  }
  return static_cast<std::int64_t>(total);
}

CountedWeights::CountedWeights(const Weights& weights, const ModelConfig& config)
    : weights_(weights) {
  for (const StoredTensor& tensor : tensors_in_use(weights, config)) {
    bytes_[tensor.name] = tensor.bytes;
    total_bytes_ += tensor.bytes;
  }
}

Tensor CountedWeights::matrix_at(const std::string& name, const TensorShape& shape,
                                 int index) const {
  return counted(weights_.matrix_at(name, shape, index), name, shape);
}

Tensor CountedWeights::transposed_at(const std::string& name, const TensorShape& shape,
                                     int index) const {
  return counted(weights_.transposed_at(name, shape, index), name, shape);
}

Tensor CountedWeights::counted(Tensor tensor, const std::string& name,
                               const TensorShape& shape) const {
  const auto found = bytes_.find(name);
  if (found == bytes_.end() || total_bytes_ == 0 || !on_progress) return tensor;
  done_bytes_ += found->second / (shape.size() > 2 ? shape.front() : 1);
  on_progress(std::min(done_bytes_, total_bytes_));  // A few matrices are read twice.
  return tensor;
}

}  // namespace troupe
