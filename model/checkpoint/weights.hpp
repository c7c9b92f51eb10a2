// A model's tensors by name, from a checkpoint or made up.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/checkpoint/model_folder.hpp"
#include "model/config.hpp"
#include "model/device/tensor.hpp"

namespace troupe {

/// A matrix in host memory. Its pages go back to the system with the last copy of `storage`.
struct Tensor {
  TensorView view;
  std::shared_ptr<const void> storage;
};

struct StoredTensor {
  std::string name;
  std::vector<std::int64_t> shape;
};

/// Several ranks may read at once. A tensor that is missing, of another shape or not finite is a
/// SetupError.
class Weights {
 public:
  Weights() = default;
  Weights(const Weights&) = delete;
  Weights& operator=(const Weights&) = delete;
  virtual ~Weights() = default;

  virtual bool contains(const std::string& name) const = 0;
  virtual Tensor matrix(const std::string& name, std::int64_t rows, std::int64_t cols) const = 0;
  virtual std::vector<float> vector(const std::string& name, std::int64_t size) const = 0;
  /// All that the checkpoint holds, in no order. Weights that are made up hold nothing.
  virtual std::vector<StoredTensor> stored() const { return {}; }
};

/// Opens the files that `find_weight_files` names. Without `convert_to`, matrices keep the
/// checkpoint's type.
std::unique_ptr<Weights> open_safetensors(const ModelFolder& folder,
                                          std::optional<DType> convert_to);

/// The same small random matrices on every run, in the config's type unless `dtype` is given.
std::unique_ptr<Weights> make_random_weights(const ModelConfig& config, std::optional<DType> dtype);

}  // namespace troupe
