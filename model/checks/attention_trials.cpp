// Tries each shape of attention that the model has, with fewer heads.
#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>
#include <variant>

#include "model/checks/trial.hpp"
#include "model/layers/layer.hpp"

namespace troupe::checks {
namespace {

/// The steps that every kind of attention is put through.
class AttentionTrial : public Trial {
 public:
  std::vector<Check> checks() override {
    return {{store_op_, 4, [this] { return store_history(); }},
            {"attend (prefill)", 12, [this] { return prefill(); }, true},
            {"attend (decode)", 12, [this] { return decode(); }, true},
            {"copy_blocks", 12, [this] { return copy_blocks(); }, true}};
  }

  std::vector<Buffer> forward() override {
    store();
    return {attend()};
  }

 protected:
  AttentionTrial(Probe& probe, const AttentionShape& shape, std::string_view store_op)
      : Trial(probe),
        shape_(shape),
        options_{1 / std::sqrt(static_cast<float>(shape.head_size))},
        qkv_(probe.random_input(shape.qkv_width(), 2, Probe::history)),
        attended_(device_.allocate(Probe::crowd, shape.query_width())),
        store_op_(store_op) {}

  /// Fills the cache for the uploaded batch, and leaves its queries in `qkv_`.
  virtual void store() = 0;

  AttentionShape shape_;
  AttentionOptions options_;
  Input qkv_;
  Buffer attended_;
  int layer_ = 0;

 private:
  static constexpr int short_length = 37;

  Buffer attend() {
    device_.attend(qkv_.buffer, layer_, options_, attended_, probe_.rows());
    return attended_;
  }

  Rows step(const std::vector<Chunk>& chunks) {
    probe_.upload(chunks);
    store();
    return probe_.read(attend());
  }

  Rows store_history() {
    probe_.upload({{0, 0, Probe::history}});
    store();
    Rows queries = probe_.read(qkv_.buffer);
    for (std::vector<float>& row : queries) row.resize(shape_.query_width());
    return queries;
  }

  Rows prefill() { return step({{0, Probe::history, 19}, {1, 0, short_length}}); }

  Rows decode() {
    const Rows few = step({{0, replayed_position - 1}, {1, short_length}});
    std::vector<Chunk> many(Probe::crowd);
    for (int row = 0; row < Probe::crowd; ++row) many[row] = {1, row % short_length};
    probe_.upload(many);
    probe_.feed(qkv_);
    return joined(few, probe_.read(attend()));
  }

  Rows copy_blocks() {
    probe_.copy_kv(layer_, short_length + 1, 1, 2);
    return step({{2, short_length + 1}});
  }

  std::string_view store_op_;
};

/// Up to two KV heads, each with all its queries.
AttentionShape fewer_heads(const AttentionSpec& spec, KvKind kind) {
  const int kv_heads = std::min(spec.num_kv_heads, 2);
  return {kv_heads * (spec.num_heads / spec.num_kv_heads), kv_heads, spec.head_size, kind};
}

class GroupedTrial final : public AttentionTrial {
 public:
  GroupedTrial(const AttentionSpec& spec, const ModelConfig& config, Probe& probe)
      : AttentionTrial(probe, fewer_heads(spec, spec.kv_source ? KvKind::shared : KvKind::own),
                       "rope_and_store") {
    if (spec.kv_source) {
      const AttentionShape own = fewer_heads(spec, KvKind::own);
      source_ = {probe.random_input(own.qkv_width(), 2, Probe::history), probe.add_kv_layer(own)};
    }
    layer_ = probe.add_kv_layer(shape_);
    options_.window = std::min(spec.window, Probe::history / 2);
    if (!spec.names.sinks.empty()) {
      std::vector<float> sinks = probe.random_values(shape_.num_heads, 1);
      for (float& sink : sinks) sink += 2;
      options_.sinks = device_.load_vector(sinks);
    }
    if (spec.rope) rope_ = device_.load_rope(rope_to_try(config.ropes[*spec.rope]));
    if (spec.names.query_norm.empty()) return;
    const auto load_norm = [&] { return probe.load_rms_norm(spec.head_size, config.norm_epsilon); };
    norms_ = HeadNorms{load_norm()};
    if (!spec.kv_source) norms_->key = load_norm();
    if (!spec.kv_source && spec.norms_values) norms_->value = load_norm();
  }

 private:
  /// The layer that a shared one reads.
  struct Source {
    Input qkv;
    int layer = 0;
  };

  /// A real period is longer than these sequences.
  static RopeSpec rope_to_try(const RopeConfig& rope) {
    RopeSpec spec = rope.spec(Probe::max_positions);
    spec.query_period = Probe::history / 4;
    return spec;
  }

  void store() override {
    const int rows = probe_.rows();
    if (source_) device_.rope_and_store(probe_.feed(source_->qkv), {}, rope_, source_->layer, rows);
    device_.rope_and_store(probe_.feed(qkv_), norms_, rope_, layer_, rows);
  }

  std::optional<Source> source_;
  std::optional<HeadNorms> norms_;
  std::optional<Rope> rope_;
};

AttentionShape fewer_heads(const LatentAttentionSpec& spec, const ModelConfig& config) {
  AttentionShape shape = *describe_layer(spec, config, {}).attention;
  shape.num_heads = std::min(shape.num_heads, 2);
  return shape;
}

class LatentTrial final : public AttentionTrial {
 public:
  LatentTrial(const LatentAttentionSpec& spec, const ModelConfig& config, Probe& probe)
      : AttentionTrial(probe, fewer_heads(spec, config), "store_latents"),
        norm_(probe.load_rms_norm(spec.latent_rank, spec.norm_epsilon)),
        rope_(device_.load_rope(config.ropes[spec.rope].spec(Probe::max_positions))),
        values_(device_.allocate(Probe::num_tokens, shape_.num_heads * spec.value_size)) {
    const int size = shape_.head_size;
    layer_ = probe.add_kv_layer(shape_);
    std::vector<float> values = probe.random_values(Probe::num_tokens * size, 2);
    for (int at = 0; at < std::ssize(values); ++at) {
      if (at % size >= spec.rope_size + spec.latent_rank) values[at] = 0;
    }
    latents_ = probe.load_input(values, Probe::history);
    stack_ = device_.load_stack(shape_.num_heads, [&](int /*head*/) {
      values = probe.random_weights(spec.value_size, size);
      return MatrixSpec{.parts = {view_of(values, size)}, .is_exact = true};
    });
  }

  std::vector<Check> checks() override {
    std::vector<Check> all = AttentionTrial::checks();
    all.push_back({"linear_by_head", 4, [this] { return linear_by_head(); }});
    return all;
  }

  std::vector<Buffer> forward() override {
    AttentionTrial::forward();
    device_.linear_by_head(probe_.feed(qkv_), stack_, values_, probe_.rows());
    return {attended_, values_};
  }

 private:
  void store() override {
    probe_.feed(latents_);
    device_.store_latents(probe_.feed(qkv_), latents_.buffer, norm_, rope_, layer_, probe_.rows());
  }

  Rows linear_by_head() {
    probe_.upload({{0, 0, 37}});
    device_.linear_by_head(probe_.feed(qkv_), stack_, values_, probe_.rows());
    return probe_.read(values_);
  }

  Norm norm_;
  Rope rope_;
  Buffer values_;
  Input latents_;
  Stack stack_{};
};

/// Layers that agree in these take the same way through a device.
auto traits_of(const AttentionSpec& spec) {
  return std::tuple(spec.num_heads, spec.num_kv_heads, spec.head_size, spec.window, spec.rope,
                    spec.kv_source.has_value(), spec.norms_values, spec.names.query_norm,
                    spec.names.sinks);
}

auto traits_of(const LatentAttentionSpec& spec) {
  return std::tuple(spec.latent_rank, spec.rope_size, spec.value_size, spec.rope);
}

template <class Spec, class Kind>
void add_attention_kind(const ModelConfig& config, Probe& probe, Trials& trials) {
  std::set<decltype(traits_of(Spec{}))> seen;
  for (const Sublayer& sublayer : config.sublayers) {
    const Spec* spec = std::get_if<Spec>(&sublayer.spec);
    if (spec == nullptr || !seen.insert(traits_of(*spec)).second) continue;
    probe.device.require_support(*describe_layer(*spec, config, {}).attention);
    trials.push_back(std::make_unique<Kind>(*spec, config, probe));
  }
}

}  // namespace

void add_attention_trials(const ModelConfig& config, Probe& probe, Trials& trials) {
  add_attention_kind<AttentionSpec, GroupedTrial>(config, probe, trials);
  add_attention_kind<LatentAttentionSpec, LatentTrial>(config, probe, trials);
}

}  // namespace troupe::checks
