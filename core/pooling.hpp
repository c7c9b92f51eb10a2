// What a request reads from the model in place of tokens.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace troupe {

enum class PoolingTask : std::uint8_t { embed, classify, token_embed, token_classify };

struct Pooling {
  PoolingTask task = PoolingTask::embed;
  std::optional<int> dimensions;  ///< Keeps the first so many of an embedding.
  /// Normalizes an embedding, and makes probabilities of class scores. Unset is as the model says.
  std::optional<bool> use_activation;
};

/// One row for a prompt, or one for each of its tokens.
struct Pooled {
  int width = 0;
  std::vector<float> values;  ///< [rows, width]
};

}  // namespace troupe
