// The kinds of layer, as plain data: a family fills them in, and model/layers/ loads and runs them.
//
// Names are of tensors within a layer. They leave out ".weight" and ".bias", start as Llama's or
// the kind's best-known family's, and are empty for what a family lacks.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <variant>

#include "model/device/device.hpp"

namespace troupe {

struct AttentionNames {
  std::string_view fused_qkv;  ///< If there is one, it stands for the next three.
  std::string_view query = "self_attn.q_proj";
  std::string_view key = "self_attn.k_proj";
  std::string_view value = "self_attn.v_proj";
  std::string_view query_norm;  ///< Of each head, as is the next.
  std::string_view key_norm;
  std::string_view sinks;  ///< A whole name.
  std::string_view out = "self_attn.o_proj";

  bool operator==(const AttentionNames&) const = default;
};

struct AttentionSpec {
  AttentionNames names;
  int num_heads = 0;
  int num_kv_heads = 0;
  int head_size = 0;
  float scale = 1;
  int window = 0;           ///< 0 is all positions.
  std::optional<int> rope;  ///< Among the model's ropes.
  bool qkv_bias = false;
  bool out_bias = false;
  bool norms_values = false;  ///< With an RMS norm that has no weight.
  /// Each head's query is followed by a gate, whose sigmoid multiplies that head's output.
  bool gates_output = false;
  std::optional<int> kv_source;  ///< The earlier layer whose keys and values it reads, for its own.
  bool is_bidirectional = false;

  bool operator==(const AttentionSpec&) const = default;
};

/// Attention whose keys and values are all made from one short vector for each position.
struct LatentAttentionSpec {
  int num_heads = 0;
  int query_rank = 0;  ///< 0 if the queries come straight from the input.
  int latent_rank = 0;
  int plain_size = 0;  ///< The part of a query or key that does not rotate.
  int rope_size = 0;
  int value_size = 0;
  float scale = 1;
  float norm_epsilon = 0;
  int rope = 0;
  bool rotates_neighbours = false;  ///< Elements 2i and 2i + 1 turn together, and not two halves.
  bool has_bias = false;

  bool operator==(const LatentAttentionSpec&) const = default;
};

/// The gated delta net of Qwen3.5.
struct DeltaNetSpec {
  ScanShape shape;
  int taps = 0;
  bool is_fused =
      false;  ///< Stored as `in_proj_qkvz` and `in_proj_ba`, one key head after another.

  bool operator==(const DeltaNetSpec&) const = default;
};

/// Mamba-2. Its groups are the shape's key heads.
struct MambaSpec {
  ScanShape shape;
  int taps = 0;
  bool has_bias = false;
  bool convolution_bias = false;

  bool operator==(const MambaSpec&) const = default;
};

/// LFM2's gated convolution.
struct ShortConvolutionSpec {
  int taps = 0;
  bool has_bias = false;

  bool operator==(const ShortConvolutionSpec&) const = default;
};

struct MlpNames {
  std::string_view gate = "mlp.gate_proj";
  std::string_view up = "mlp.up_proj";
  std::string_view down = "mlp.down_proj";
  std::string_view fused_gate_up;  ///< If there is one, it stands for the first two.

  bool operator==(const MlpNames&) const = default;
};

struct MlpSpec {
  MlpNames names;
  int size = 0;
  Activation activation = Activation::silu;
  bool has_bias = false;

  bool operator==(const MlpSpec&) const = default;
};

struct ExpertNames {
  /// A checkpoint may have either before each name below.
  std::array<std::string_view, 2> modules{"mlp.", "mlp."};
  std::string_view router = "gate";
  std::string_view merit_bias;  ///< A whole name, as is the next.
  std::string_view scales;
  /// After "experts.N.", where each expert has its own tensors. Stacked ones have fixed names.
  MlpNames each{"gate_proj", "up_proj", "down_proj"};
  std::string_view into_latent;
  std::string_view out_of_latent;

  bool operator==(const ExpertNames&) const = default;
};

/// A router, and the experts that it chooses among.
struct RoutedSpec {
  ExpertNames names;
  RoutingRule rule;
  float scale = 1;      ///< Of every weight.
  int size = 0;         ///< Of an expert's MLP.
  int latent_size = 0;  ///< The width that the experts work in, if it is not the model's.
  Activation activation = Activation::silu;
  float limit = 0;  ///< For the activation, as is the next.
  float slope = 0;
  bool has_bias = false;        ///< The router and the experts.
  bool is_interleaved = false;  ///< A stack's outputs are gate, up, gate, up, and not two halves.

  bool operator==(const RoutedSpec&) const = default;
};

/// Routed experts, added to an expert that every row uses.
struct ExpertsSpec {
  RoutedSpec routed;
  std::optional<MlpSpec> shared;
  std::string_view shared_gate;  ///< One output, whose sigmoid multiplies the shared expert's.

  bool operator==(const ExpertsSpec&) const = default;
};

/// Gemma 4's MLP beside routed experts, each between norms of its own.
struct NormedExpertsSpec {
  RoutedSpec routed;
  MlpSpec mlp;

  bool operator==(const NormedExpertsSpec&) const = default;
};

/// Gemma 4's input for each layer, which comes from the token alone.
struct LayerInputSpec {
  int size = 0;
  int table_rows = 0;
  Activation activation = Activation::none;

  bool operator==(const LayerInputSpec&) const = default;
};

using LayerSpec =
    std::variant<AttentionSpec, LatentAttentionSpec, DeltaNetSpec, MambaSpec, ShortConvolutionSpec,
                 MlpSpec, ExpertsSpec, NormedExpertsSpec, LayerInputSpec>;

/// residual = (residual + output_norm(f(norm(residual)))) * residual_scale, for f the spec. Most of
/// a checkpoint's layers are two of these: a mixer of positions, and a feed-forward. In an
/// encoder it is residual = norm(residual + f(residual)).
struct Sublayer {
  int layer = 0;
  LayerSpec spec;
  std::string_view norm;
  std::string_view output_norm;
  std::string_view residual_scale;  ///< A whole name.

  bool operator==(const Sublayer&) const = default;
};

}  // namespace troupe
