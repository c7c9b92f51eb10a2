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

using TensorShape = std::vector<std::int64_t>;

struct StoredTensor {
  std::string name;
  TensorShape shape;       ///< It may be empty for a quantized one.
  std::int64_t bytes = 0;  ///< In the file. A quantized one's scales may be left out.
  bool is_quantized = false;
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
  /// Nothing if there is no such tensor, or if any shape will do.
  virtual std::optional<TensorShape> shape_of(const std::string& name) const = 0;
  /// Of a tensor [rows, cols] or [count, rows, cols]. Only the matrix at `index` is read.
  virtual Tensor matrix_at(const std::string& name, const TensorShape& shape, int index) const = 0;
  /// The same matrix, as [cols, rows]. A quantized view cannot be transposed once it is made.
  virtual Tensor transposed_at(const std::string& name, const TensorShape& shape, int index) const {
    Tensor tensor = matrix_at(name, shape, index);
    tensor.view = tensor.view.transposed();
    return tensor;
  }
  /// A small tensor of any shape, whole and never rounded.
  virtual std::vector<float> floats(const std::string& name, const TensorShape& shape) const = 0;

  Tensor matrix(const std::string& name, std::int64_t rows, std::int64_t cols) const {
    return matrix_at(name, {rows, cols}, 0);
  }
  std::vector<float> vector(const std::string& name, std::int64_t size) const {
    return floats(name, {size});
  }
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
