// Latent attention, with the latent as all that is cached. Ranks divide the heads, and each keeps
// the whole latent.
//
// A head's key is K c and its value V c, for the latent c. Since q . K c is K'q . c, the query is
// taken into the latent's space, attends there, and V is applied to the result. In that space a
// vector is the part that rotates, then the latent, then zeros up to a multiple of 16.
#include <fmt/core.h>

#include "core/support/arithmetic.hpp"
#include "model/checkpoint/scratch_pages.hpp"
#include "model/device/convert.hpp"
#include "model/layers/kinds.hpp"

namespace troupe {
namespace {

AttentionShape share_of_latent(const LatentAttentionSpec& spec, Shard shard) {
  return {shard.share_of(spec.num_heads).count, 1, round_up(spec.rope_size + spec.latent_rank, 16),
          KvKind::latent};
}

/// A matrix that is put together at load, in the type of the one that its values come from.
class BuiltMatrix {
 public:
  BuiltMatrix(int rows, int cols) : cols_(cols), values_(std::int64_t{rows} * cols) {}

  float& at(int row, int col) { return values_[std::int64_t{row} * cols_ + col]; }

  Tensor finish(DType dtype) const {
    const auto pages = map_scratch_pages(std::ssize(values_) * size_of(dtype));
    narrow(values_, dtype, pages.get());
    return {{pages.get(), dtype, std::ssize(values_) / cols_, cols_, cols_}, pages};
  }

 private:
  int cols_;
  std::vector<float> values_;
};

/// One head's rows of `kv_b_proj` are its K, and then its V.
class HeadMatrices {
 public:
  HeadMatrices(const LatentAttentionSpec& spec, const LayerSource& source)
      : spec_(spec),
        size_(share_of_latent(spec, {}).head_size),
        stored_(source.tensors.table("self_attn.kv_b_proj", spec.num_heads * rows_of_a_head(),
                                     spec.latent_rank)) {}

  /// K', beside ones that carry the rotating part across, with the two of a pair in two halves.
  Tensor into_latent(int head) const {
    BuiltMatrix matrix(size_, spec_.plain_size + spec_.rope_size);
    for (int at = 0; at < spec_.rope_size; ++at) {
      const int to = spec_.rotates_neighbours ? at / 2 + at % 2 * (spec_.rope_size / 2) : at;
      matrix.at(to, spec_.plain_size + at) = 1;
    }
    for (int input = 0; input < spec_.plain_size; ++input) {
      for (int at = spec_.rope_size; const float value : row(head, input))
        matrix.at(at++, input) = value;
    }
    return matrix.finish(stored_.view.dtype);
  }

  Tensor out_of_latent(int head) const {
    BuiltMatrix matrix(spec_.value_size, size_);
    for (int output = 0; output < spec_.value_size; ++output) {
      for (int at = spec_.rope_size; const float value : row(head, spec_.plain_size + output))
        matrix.at(output, at++) = value;
    }
    return matrix.finish(stored_.view.dtype);
  }

 private:
  int rows_of_a_head() const { return spec_.plain_size + spec_.value_size; }

  std::vector<float> row(int head, int index) const {
    std::vector<float> values(spec_.latent_rank);
    widen_row(stored_.view, head * rows_of_a_head() + index, values);
    return values;
  }

  LatentAttentionSpec spec_;
  int size_;
  Tensor stored_;
};

/// The stored outputs are the latent, and then the part that rotates.
Matrix load_latent_projection(const LatentAttentionSpec& spec, const LayerSource& source) {
  const int outputs = spec.latent_rank + spec.rope_size;
  const int inputs = source.config.hidden_size;
  const LinearWeights stored =
      source.tensors.linear("self_attn.kv_a_proj_with_mqa", outputs, inputs, spec.has_bias);
  const LinearWeights rotating = stored.outputs({spec.latent_rank, spec.rope_size});
  std::vector parts{rotating};
  if (spec.rotates_neighbours)
    parts = {rotating.every_other_output(0), rotating.every_other_output(1)};
  parts.push_back(stored.outputs({0, spec.latent_rank}));
  if (const int zeros = share_of_latent(spec, {}).head_size - outputs; zeros > 0) {
    parts.push_back({BuiltMatrix(zeros, inputs).finish(stored.weight.view.dtype),
                     std::vector<float>(spec.has_bias ? zeros : 0)});
  }
  return source.workspace.load_matrix(joined(parts));
}

class LatentAttentionLayer final : public Layer {
 public:
  LatentAttentionLayer(const LatentAttentionSpec& spec, const LayerSource& source)
      : Layer(source),
        device_(source.device),
        slot_(source.slots.kv),
        options_{spec.scale},
        rope_(source.workspace.rope(spec.rope)),
        latent_(load_latent_projection(spec, source)),
        latent_norm_(load_norm(spec, source, "self_attn.kv_a_layernorm", spec.latent_rank)) {
    const Share heads = source.shard.share_of(spec.num_heads);
    const AttentionShape shape = share_of_latent(spec, source.shard);
    load_queries(spec, source);
    const HeadMatrices matrices(spec, source);
    const auto load_stack = [&](auto make) {
      Tensor held;
      return device_.load_stack(heads.count, [&](int index) {
        held = (matrices.*make)(heads.first + index);
        return MatrixSpec{.parts = {held.view}, .is_exact = true};
      });
    };
    into_latent_ = load_stack(&HeadMatrices::into_latent);
    out_of_latent_ = load_stack(&HeadMatrices::out_of_latent);
    out_ = source.load_output("self_attn.o_proj", spec.num_heads * spec.value_size,
                              heads.times(spec.value_size), spec.has_bias);
    latents_ = source.workspace.buffer("latents", shape.head_size);
    latent_queries_ = source.workspace.buffer("latent queries", shape.query_width());
    attended_ = source.workspace.buffer("mixed", shape.query_width());
    values_ = source.workspace.buffer("values", heads.count * spec.value_size);
  }

  void forward(Buffer /*residual*/, Buffer hidden, int rows) override {
    if (narrowing_) {
      device_.linear(hidden, narrowing_->matrix, narrowing_->out, rows);
      device_.normalize(narrowing_->out, narrowing_->norm, rows);
    }
    device_.linear(narrowing_ ? narrowing_->out : hidden, query_, queries_, rows);
    device_.linear_by_head(queries_, into_latent_, latent_queries_, rows);
    device_.linear(hidden, latent_, latents_, rows);
    device_.store_latents(latent_queries_, latents_, latent_norm_, rope_, slot_, rows);
    device_.attend(latent_queries_, slot_, options_, attended_, rows);
    device_.linear_by_head(attended_, out_of_latent_, values_, rows);
    device_.linear(values_, out_, hidden, rows);
    sum_over_ranks(device_, hidden, rows);
  }

 private:
  /// The input's way to the queries' rank.
  struct Narrowing {
    Matrix matrix;
    Norm norm;
    Buffer out;
  };

  static Norm load_norm(const LatentAttentionSpec& spec, const LayerSource& source,
                        std::string_view name, int width) {
    NormSpec norm = source.tensors.norm(name, width);
    norm.epsilon = spec.norm_epsilon;
    return source.device.load_norm(norm);
  }

  void load_queries(const LatentAttentionSpec& spec, const LayerSource& source) {
    const int size = spec.plain_size + spec.rope_size;
    const int width = source.config.hidden_size;
    if (spec.query_rank > 0) {
      narrowing_ = {source.load(source.tensors.linear("self_attn.q_a_proj", spec.query_rank, width,
                                                      spec.has_bias)),
                    load_norm(spec, source, "self_attn.q_a_layernorm", spec.query_rank),
                    source.workspace.buffer("narrow queries", spec.query_rank)};
    }
    const LinearWeights whole =
        source.tensors.linear(narrowing_ ? "self_attn.q_b_proj" : "self_attn.q_proj",
                              spec.num_heads * size, narrowing_ ? spec.query_rank : width);
    const Share columns = source.shard.share_of(spec.num_heads).times(size);
    query_ = source.load(whole.outputs(columns));
    queries_ = source.workspace.buffer("qkv", columns.count);
  }

  Device& device_;
  int slot_;
  AttentionOptions options_;
  Rope rope_;
  Matrix latent_;
  Norm latent_norm_;
  std::optional<Narrowing> narrowing_;
  Matrix query_{};
  Stack into_latent_{};
  Stack out_of_latent_{};
  Matrix out_{};
  Buffer queries_{};         ///< [rows, heads * (plain size + rope size)]
  Buffer latents_{};         ///< [rows, size in the latent's space]
  Buffer latent_queries_{};  ///< [rows, heads * that size], as is the next.
  Buffer attended_{};
  Buffer values_{};  ///< [rows, heads * value size]
};

}  // namespace

LayerFacts describe_kind(const LatentAttentionSpec& spec, const ModelConfig& config, Shard shard) {
  if (spec.num_heads % shard.size != 0) return {fmt::format("{} heads", spec.num_heads)};
  const double width = config.hidden_size;
  const double of_a_head =
      (spec.plain_size + spec.rope_size) * (spec.query_rank > 0 ? spec.query_rank : width) +
      (spec.plain_size + spec.value_size) * static_cast<double>(spec.latent_rank) +
      spec.value_size * width;
  return {.attention = share_of_latent(spec, shard),
          .active_weights = spec.num_heads * of_a_head +
                            (spec.query_rank + spec.latent_rank + spec.rope_size) * width};
}

std::unique_ptr<Layer> load_kind(const LatentAttentionSpec& spec, const LayerSource& source) {
  return std::make_unique<LatentAttentionLayer>(spec, source);
}

}  // namespace troupe
