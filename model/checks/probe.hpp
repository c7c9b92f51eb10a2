// A device under the start-up check, with made-up inputs that are the same for any device.
#pragma once

#include <random>
#include <vector>

#include "model/device/chunk_upload.hpp"
#include "model/device/device.hpp"

namespace troupe::checks {

using Rows = std::vector<std::vector<float>>;

Rows joined(Rows first, const Rows& second);

/// A table with a row for each token, and a buffer for the rows that a batch picks.
struct Input {
  Matrix table{};
  Buffer buffer{};
};

class Probe {
 public:
  static constexpr int num_tokens = 64;
  static constexpr int num_sequences = 3;
  static constexpr int history = 600;  ///< Long enough for a device to split it in decoding.
  static constexpr int crowd = 288;    ///< So many rows keep the largest GPU busy with no split.
  static constexpr int max_positions = 640;
  static constexpr int block_size = 16;

  explicit Probe(Device& probed) : device(probed) {}

  // Set-up.

  /// Up to `bound` in size. With a power of two for that, both 16-bit types hold them exactly.
  std::vector<float> random_values(int count, float bound);
  /// Weights that keep the products of inputs under 1 near 1, where activations bend.
  std::vector<float> random_weights(int outputs, int inputs);
  Norm load_rms_norm(int width, float epsilon);
  /// `values` is [tokens, width].
  Input load_input(const std::vector<float>& values, int max_rows = num_tokens);
  Input random_input(int width, float bound, int max_rows = num_tokens);
  /// Each of these two gives a layer columns of its own, and returns its index. But a `shared`
  /// layer reads the one added just before it.
  int add_kv_layer(const AttentionShape& shape);
  int add_state_layer(StateLayer layer);
  /// Ends the set-up.
  void reserve();

  // Steps.

  void upload(std::vector<Chunk> chunks);
  int rows() const { return rows_; }
  Buffer feed(const Input& input);
  Rows read(Buffer buffer) { return read(buffer, rows_); }
  Rows read(Buffer buffer, int rows);
  /// Copies one layer's blocks, for so many positions, from one sequence to another.
  void copy_kv(int layer, int positions, int from, int to);

  Device& device;
  std::minstd_rand random;
  std::vector<int> sequence_adapters;  ///< Empty, or each sequence's slot.

 private:
  BlockId block_of(int sequence, int index) const;

  CacheShape cache_{.block_size = block_size, .table = {.row_width = 0}};
  int num_blocks_ = 0;
  int rows_ = 0;
};

}  // namespace troupe::checks
