// Made-up weights, for measuring a model's speed without its checkpoint.
#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>
#include <random>
#include <set>

#include <xxhash.h>

#include "model/checkpoint/scratch_pages.hpp"
#include "model/checkpoint/weights.hpp"
#include "model/device/convert.hpp"

namespace troupe {
namespace {

/// Matrices are runs copied from random places in one pool, which goes at the speed of memory.
class RandomWeights final : public Weights {
 public:
  RandomWeights(const ModelConfig& config, DType dtype)
      : dtype_(dtype), pool_(pool_size * size_of(dtype)) {
    if (config.tied_embeddings) {
      for (const WeightRoot& root : config.names.roots)
        tied_heads_.insert(std::string(root.head) + ".weight");
    }
    std::minstd_rand engine;
    // A standard deviation of 0.02, as in a model before training.
    std::uniform_real_distribution<float> distribution(-0.035F, 0.035F);
    std::vector<float> values(pool_size);
    std::ranges::generate(values, [&] { return distribution(engine); });
    narrow(values, dtype, pool_.data());
  }

  bool contains(const std::string& name) const override { return !tied_heads_.contains(name); }

  std::optional<TensorShape> shape_of(const std::string& /*name*/) const override {
    return std::nullopt;
  }

  Tensor matrix_at(const std::string& name, const TensorShape& shape, int index) const override {
    const std::int64_t rows = shape[shape.size() - 2];
    const std::int64_t cols = shape.back();
    const std::int64_t element = size_of(dtype_);
    const std::int64_t count = rows * cols;
    const auto pages = map_scratch_pages(count * element);
    std::mt19937_64 engine(XXH3_64bits(name.data(), name.size()) + index);
    for (std::int64_t first = 0; first < count; first += run_size) {
      const std::int64_t source = engine() % (pool_size - run_size);
      std::memcpy(pages.get() + first * element, pool_.data() + source * element,
                  std::min(run_size, count - first) * element);
    }
    return {{pages.get(), dtype_, rows, cols, cols}, pages};
  }

  /// Biases are zero and norms do not scale.
  std::vector<float> floats(const std::string& name, const TensorShape& shape) const override {
    const std::int64_t size =
        std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
    return std::vector<float>(size, name.ends_with(".bias") ? 0 : 1);
  }

 private:
  static constexpr std::int64_t pool_size = 1 << 16;
  static constexpr std::int64_t run_size = 251;  ///< Prime, so that runs do not line up with rows.

  DType dtype_;
  std::vector<std::byte> pool_;
  std::set<std::string> tied_heads_;  ///< Left out, as in a checkpoint, under each root.
};

}  // namespace

std::unique_ptr<Weights> make_random_weights(const ModelConfig& config,
                                             std::optional<DType> dtype) {
  return std::make_unique<RandomWeights>(config, dtype.value_or(config.dtype));
}

}  // namespace troupe
