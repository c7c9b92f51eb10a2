// The two ops that carry state from one position of a sequence to the next.
#pragma once

#include <cstdint>
#include <vector>

namespace troupe {

/// A causal convolution of each channel by itself. Its state is the last `taps - 1` inputs.
struct ConvolutionShape {
  static constexpr int unit_channels = 64;  ///< The last unit may have fewer.
  static constexpr int max_taps = 8;

  int channels = 0;
  int taps = 0;  ///< At least 2.

  constexpr int num_units() const { return (channels + unit_channels - 1) / unit_channels; }
  constexpr int unit_floats() const { return unit_channels * (taps - 1); }
};

/// out = bias + the sum of weight * input, oldest input first, and then SiLU if it has that.
struct ConvolutionSpec {
  ConvolutionShape shape;
  std::vector<float> weight;  ///< [channels, taps]; the last tap meets the newest input.
  std::vector<float> bias;    ///< [channels]
  bool has_silu = false;
};

/// Each head has a state S, [key size, value size], which is one unit. Head h reads the query q and
/// the key k of key head h / (heads / key heads). At each position, with
/// dt = softplus(a + dt_bias), S is first multiplied by exp(-rate * dt). Then:
enum class ScanKind : std::uint8_t {
  /// q and k are divided by sqrt(1e-6 + their sum of squares), and q also by sqrt(key size).
  /// S += k (x) sigmoid(b) * (v - S'k); out = S'q.
  delta_rule,
  /// Mamba-2, whose C and B are q and k. S += k (x) dt * v; out = S'q + skip * v.
  selective,
};

struct ScanShape {
  ScanKind kind = ScanKind::delta_rule;
  int num_key_heads = 0;
  int num_heads = 0;
  int key_size = 0;
  int value_size = 0;

  constexpr int key_width() const { return num_key_heads * key_size; }
  constexpr int value_width() const { return num_heads * value_size; }
  /// The queries, the keys and then the values.
  constexpr int qkv_width() const { return 2 * key_width() + value_width(); }
  /// Every head's a, and then for the delta rule every head's b.
  constexpr int gates_width() const { return (kind == ScanKind::delta_rule ? 2 : 1) * num_heads; }
  constexpr int unit_floats() const { return key_size * value_size; }

  bool operator==(const ScanShape&) const = default;
};

struct ScanSpec {
  ScanShape shape;
  std::vector<float> rate;     ///< [heads]
  std::vector<float> dt_bias;  ///< [heads]
  std::vector<float> skip;     ///< [heads], or empty for the delta rule.
};

}  // namespace troupe
