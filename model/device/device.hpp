// The contract between the transformer and the hardware that runs it.
//
// A device owns all memory, and chooses how weights are packed and how KV is laid out. Set-up calls
// allocate; nothing else does. Ops only enqueue work, which runs in order. What changes from step
// to step reaches the forward ops through `upload` alone, so they can be recorded once and
// replayed.
//
// No op hides an overflow. NaN or infinity in a row stays in that row, and in the later rows of its
// sequence that attend to it or inherit its state, until `sample` reports it. No other row is
// affected. So a cap, a clamp or a sigmoid makes NaN of infinity, and so does a router of its row.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/ids.hpp"
#include "core/step.hpp"
#include "model/device/cache_shape.hpp"
#include "model/device/recurrence.hpp"
#include "model/device/routing.hpp"
#include "model/device/sample_job.hpp"
#include "model/device/tensor.hpp"

namespace troupe {

// Opaque handles, valid for the life of the device that gave them.
enum class Buffer : std::int32_t {};  ///< Activations, [rows, width].
enum class Matrix : std::int32_t {};  ///< Packed weights, [outputs, inputs], and their bias.
enum class Stack : std::int32_t {};   ///< Matrices of one shape: one for each expert or head.
enum class Vector : std::int32_t {};
enum class Norm : std::int32_t {};
enum class Rope : std::int32_t {};
enum class ExpertRouter : std::int32_t {};
enum class Convolution : std::int32_t {};
enum class Scan : std::int32_t {};
enum class Graph : std::int32_t {};

/// How finely a buffer keeps the product of a matrix that has no gate.
enum class Precision : std::uint8_t { usual, float32 };

enum class Activation : std::uint8_t {
  none,
  silu,
  gelu_tanh,
  relu,
  relu_squared,
  sigmoid,
  soft_cap,  ///< limit * tanh(x / limit)
  /// Only with a gate. For the gate g and the other product u, and in place of the usual formula:
  /// g = min(g, limit); y = g * sigmoid(slope * g) * (clamp(u, -limit, limit) + 1).
  clamped_silu,
  gelu,  ///< x * (1 + erf(x / sqrt(2))) / 2
};

/// Where in a checkpoint's linear module a piece of a matrix was cut from. Adapters go by it.
struct Origin {
  std::string module;  ///< Without ".weight". Empty if the piece is no module's.
  int outputs = 0;     ///< Of the whole module, as is the next.
  int inputs = 0;
  int first_output = 0;
  int output_step = 1;
  int first_input = 0;
};

/// y = activation(W x + bias); with a gate, y = activation(G x + gate_bias) * (W x + bias).
/// Any piece, and the gate, may be quantized, each with a codec of its own. It stays packed.
struct MatrixSpec {
  std::vector<TensorView> parts;  ///< W, as pieces [outputs, inputs] stacked along the outputs.
  std::vector<float> bias;        ///< Empty, or one per output.
  std::optional<TensorView> gate;
  std::vector<float> gate_bias;
  Activation activation = Activation::none;
  float embedding_scale = 1;  ///< Multiplies a token's row in `embed`, and nothing in `linear`.
  /// Empty, or one per input: how large it tends to be, whatever its sign. It guides rounding only.
  std::vector<float> input_sizes;
  float limit = 0;  ///< For the activations that name it, as is the next.
  float slope = 0;
  /// For a small matrix that steers much, such as a router: a device that would quantize the
  /// weights, or round the inputs for speed, keeps both in its usual float type.
  bool is_exact = false;
  std::vector<Origin> origins;  ///< Empty, or one for each part and then one for any gate.
};

/// Gives a stack's matrices in order. A spec's views need last only until the next call.
using StackSource = std::function<MatrixSpec(int index)>;

/// `none` only multiplies by the weight.
enum class NormKind : std::uint8_t { rms, layer, none };

struct NormSpec {
  NormKind kind = NormKind::rms;
  float epsilon = 0;
  std::vector<float> weight;
  std::vector<float> bias;  ///< Empty, or as long as `weight`.
  /// Empty, or as long as `weight`: then `add_norm` first gives the delta an RMS norm of its own,
  /// with this weight and the same epsilon.
  std::vector<float> delta_weight;
  float residual_scale = 1;  ///< In `add_norm`, multiplies the residual once the delta is added.
  int group_size =
      0;  ///< In `normalize`, each run of this many elements is normed by itself; 0 is all.
  bool replaces_residual = false;  ///< In `add_norm`, the residual ends as a copy of `out`.
};

/// RMS norms without bias, as wide as one head.
struct HeadNorms {
  Norm query{};
  std::optional<Norm> key;
  std::optional<Norm> value;
};

/// Rotates elements i and i + n of each head, for i below n, by position * inverse_frequencies[i],
/// where n is the number of frequencies. The angle is a float32 product, as in `transformers`.
struct RopeSpec {
  std::vector<float> inverse_frequencies;
  int max_positions = 0;
  float scale = 1;  ///< Multiplies the cosines and sines, and so the elements that are rotated.
  /// All of a query is multiplied by 1 + growth * ln(1 + floor(position / period)).
  float query_growth = 0;
  int query_period = 1;
};

/// The most that a step will ask of a device.
struct StepLimits {
  int num_blocks = 0;  ///< Ids 0 to num_blocks - 1, the padding rows' block among them.
  int max_rows = 0;
  int max_segments = 0;
  int max_positions = 0;  ///< Of one sequence.

  /// The most entries in a step's block tables.
  std::int64_t max_table_entries(const CacheShape& shape) const {
    const std::int64_t rows = (max_positions + shape.block_size - 1) / shape.block_size;
    return max_segments * ((1 + max_segment_snapshots) * std::int64_t{shape.table.state_width} +
                           rows * shape.table.row_width);
  }
};

/// A step's inputs. Rows that pad a decode step are segments too, at position 0 of a reserved
/// block.
struct Batch {
  std::span<const TokenId> tokens;          ///< [rows]
  std::span<const std::int32_t> positions;  ///< [rows]
  std::span<const Segment> segments;
  /// Tables of the cache's TableShape. Where a plan has `no_block`, this has the reserved block.
  std::span<const BlockId> block_tables;
  /// Empty if no row saves its state. Else [rows]: where the blocks that take the state just after
  /// that row start in `block_tables`, or -1.
  std::span<const std::int32_t> snapshots;
  /// Empty, unless the device `keeps_tokens`. Else [rows]: -1, or the place whose kept token is the
  /// row's input, instead of the one in `tokens`.
  std::span<const std::int32_t> kept_inputs;
};

struct AttentionOptions {
  float scale = 1;  ///< Multiplies each query-key product.
  int window = 0;   ///< A row sees this many positions, its own included; 0 is all.
  /// [heads]: one more score in each head's softmax. It is not scaled, and has no value.
  std::optional<Vector> sinks;
  /// A row sees the later rows of its segment too. Every segment then starts at position 0, and
  /// there is no window and no sink.
  bool is_bidirectional = false;
};

/// Consecutive rows of a buffer.
struct RowRun {
  std::int32_t first = 0;
  std::int32_t count = 0;
};

/// How `combine` joins two buffers.
struct Combination {
  enum class Kind : std::uint8_t { add, multiply };

  Kind kind = Kind::add;
  int first_column = 0;  ///< Of the other buffer.
};

/// A mixture of experts. Expert e makes down[e](up[e](x)) of a row x.
struct Mixture {
  ExpertRouter router{};
  Stack up{};
  Stack down{};
};

/// Bounds on the logits that are computed at once. The output head is read again for each slice.
struct LogitSlice {
  int max_rows = 64;
  std::int64_t max_bytes = 16 << 20;
};

// See low_rank.hpp.
struct AdapterRoom;
struct LowRankUpdate;

class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  /// For the start-up line, such as "cpu (AVX2, 8 threads)".
  virtual std::string description() const = 0;

  // Set-up. What is loaded is copied. A shape or type that the device lacks is a SetupError.

  virtual Matrix load_matrix(const MatrixSpec& spec) = 0;
  virtual Stack load_stack(int count, const StackSource& source) = 0;
  virtual Vector load_vector(std::span<const float> values) = 0;
  virtual Norm load_norm(const NormSpec& spec) = 0;
  virtual Rope load_rope(const RopeSpec& spec) = 0;
  /// Also makes room to run these experts on `max_rows` rows. Mixtures share that room.
  virtual Mixture load_mixture(const Routing& routing, Stack up, Stack down, int max_rows) = 0;
  virtual Convolution load_convolution(const ConvolutionSpec& spec) = 0;
  virtual Scan load_scan(const ScanSpec& spec) = 0;
  virtual Buffer allocate(int max_rows, int width, Precision precision) = 0;
  Buffer allocate(int max_rows, int width) { return allocate(max_rows, width, Precision::usual); }
  virtual LogitSlice logit_slice() const { return {}; }
  virtual DType kv_dtype() const = 0;
  /// Only refuses a shape that the device lacks, which it can do before any weights are read.
  virtual void require_support(const AttentionShape& shape) const = 0;
  /// What the KV cache should take when the user does not say. Asked once the weights are loaded.
  virtual std::int64_t default_kv_bytes() const = 0;
  /// Allocates the KV cache and the buffers behind `upload`. Called once, before any op.
  virtual void reserve(const CacheShape& shape, const StepLimits& limits) = 0;

  // The forward pass. Each op works on the first `rows` rows of its buffers.

  /// Copies the batch to buffers at fixed addresses, where the ops below read it.
  virtual void upload(const Batch& batch) = 0;
  /// out = tokens[token] + positions[position]. `tokens` may also serve as the output head.
  virtual void embed(Matrix tokens, std::optional<Matrix> positions, Buffer out, int rows) = 0;
  /// out += types[1] in a segment's rows from its `second_start` on, and types[0] in all others.
  virtual void add_token_types(Matrix types, Buffer out, int rows) = 0;
  /// residual += delta, if there is one; out = norm(residual). `out` may be `delta`.
  virtual void add_norm(Buffer residual, std::optional<Buffer> delta, Norm norm, Buffer out,
                        int rows) = 0;
  /// An RMS norm with groups, in place.
  virtual void normalize(Buffer buffer, Norm norm, int rows) = 0;
  /// Adds to or multiplies each element of `into` by the one of `other` that is `first_column`
  /// further on. If `other` is 1 wide, that one serves the whole row.
  virtual void combine(Buffer into, Buffer other, const Combination& how, int rows) = 0;
  virtual void linear(Buffer in, Matrix matrix, Buffer out, int rows) = 0;
  /// Head i of `out` is matrix i times head i of `in`. These matrices have no bias, gate or
  /// activation.
  virtual void linear_by_head(Buffer in, Stack stack, Buffer out, int rows) = 0;
  /// Routes each row by its `logits`, [rows, experts] in float32. out = the sum, in order of id, of
  /// each chosen expert's weight times what it makes of `in`. `out` may be `in`.
  virtual void mix_experts(Buffer in, Buffer logits, const Mixture& mixture, Buffer out,
                           int rows) = 0;
  /// A row of `qkv` is the query heads, then any key heads, then any value heads. Norms them, and
  /// then rotates each query and key; leaves the queries in place, and writes the rest to the
  /// cache.
  virtual void rope_and_store(Buffer qkv, std::optional<HeadNorms> norms, std::optional<Rope> rope,
                              int layer, int rows) = 0;
  /// The same for a latent layer, whose `latents` are one head wide. The rope turns the start of
  /// each query and of the latent, and `norm` covers the elements of the latent that follow.
  /// Any after those are zeros, which make up a head size that is a multiple of 16.
  virtual void store_latents(Buffer queries, Buffer latents, Norm norm, Rope rope, int layer,
                             int rows) = 0;
  /// Causal attention of the queries in `qkv` over the cache. `out` is [rows, heads * head size].
  virtual void attend(Buffer qkv, int layer, const AttentionOptions& options, Buffer out,
                      int rows) = 0;
  /// These two take each segment's rows in order, advance its state, which is zero at position 0,
  /// and save it where the batch says. `out` is not an input.
  virtual void convolve(Buffer in, Convolution convolution, int layer, Buffer out, int rows) = 0;
  virtual void scan(Buffer qkv, Buffer gates, Scan scan, int layer, Buffer out, int rows) = 0;
  /// Sums a buffer over the ranks of a tensor-parallel group. A lone rank has nothing to add.
  virtual void all_reduce(Buffer buffer, int rows) = 0;

  // Adapters. In `linear`, a row whose segment names a slot gets that slot's update of the matrix,
  // if it has one, added to W x and G x. The buffers must then hold the uploaded batch's rows.

  /// Called at most once, after the matrices are loaded and before `default_kv_bytes`.
  virtual void reserve_adapters(const AdapterRoom& /*room*/) {}
  /// Between steps. Replaces all that the slot held. It may allocate.
  virtual void load_adapter(int /*slot*/, const std::vector<LowRankUpdate>& /*updates*/) {}

  // Graphs. Only forward ops are recorded, and recording does not run them.

  /// The row counts, ascending, that decode steps are padded to and replayed at. Empty for none.
  virtual std::vector<int> graph_sizes() const { return {}; }
  virtual void begin_graph() {}
  virtual Graph end_graph() { return {}; }
  virtual void replay(Graph /*graph*/) {}

  // After the forward pass. Spans are read before the call returns.

  /// Copies whole blocks. It may also come before a forward pass.
  virtual void copy_blocks(std::span<const BlockCopy> copies) = 0;
  /// Says that these blocks hold nothing of value, so their memory may go back to the system.
  virtual void discard_blocks(std::span<const BlockId> blocks) = 0;
  /// out[i] = in[rows[i]]
  virtual void gather(Buffer in, std::span<const std::int32_t> rows, Buffer out) = 0;
  /// out[i] = the mean of the rows runs[i] of `in`, summed in float32. `out` has either precision.
  virtual void average(Buffer in, std::span<const RowRun> runs, Buffer out) = 0;
  /// Leaves `logits` as they are. `results`, one per task, is filled by the next `synchronize`.
  virtual void sample(Buffer logits, const SampleJob& job, std::span<DrawnToken> results) = 0;
  /// Whether it has `SampleTask::keep_at` and `Batch::kept_inputs`, with which a forward pass can
  /// be enqueued before the host has seen its inputs.
  virtual bool keeps_tokens() const { return false; }
  /// Fills the results of every `sample` so far. Work that was enqueued after them may still run.
  virtual void finish_sampling() { synchronize(); }
  /// Whether `finish_sampling` would return at once.
  virtual bool has_sampled() { return true; }
  /// Waits for all enqueued work, and throws if any of it failed.
  virtual void synchronize() = 0;
  /// Waits, then returns a buffer's first rows as [rows, width]. For checks and read-outs.
  virtual std::vector<float> read(Buffer buffer, int rows) = 0;

  /// Says that a rank of the group has gone, so that a call which waits for it throws rather than
  /// hangs. Alone of these methods, it may be called from any thread at any time.
  virtual void abandon() noexcept {}
};

}  // namespace troupe
