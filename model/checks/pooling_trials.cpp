// Tries what only encoders and read-outs ask of a device. No graph is recorded for such a model.
#include <array>
#include <cmath>
#include <variant>

#include "model/checks/trial.hpp"

namespace troupe::checks {
namespace {

class EncoderTrial final : public Trial {
 public:
  EncoderTrial(const ModelConfig& config, Probe& probe)
      : Trial(probe),
        shape_{2, 2, std::get<AttentionSpec>(config.sublayers.front().spec).head_size},
        layer_(probe.add_kv_layer(shape_)),
        qkv_(probe.random_input(shape_.qkv_width(), 2, Probe::crowd)),
        hidden_(probe.random_input(config.hidden_size, 1, Probe::crowd)),
        residual_(probe.random_input(config.hidden_size, 1, Probe::crowd)),
        attended_(device_.allocate(Probe::crowd, shape_.query_width())) {
    const int width = config.hidden_size;
    const std::vector<float> types = probe.random_values(2 * width, 1);
    types_ = device_.load_matrix({.parts = {view_of(types, width)}, .is_exact = true});
    const std::vector<float> up = probe.random_weights(shape_.query_width(), width);
    up_ = device_.load_matrix({.parts = {view_of(up, width)}, .activation = Activation::gelu});
    norm_ = device_.load_norm({.kind = NormKind::layer,
                               .epsilon = config.norm_epsilon,
                               .weight = probe.random_values(width, 1),
                               .bias = probe.random_values(width, 1),
                               .replaces_residual = true});
  }

  std::vector<Check> checks() override {
    return {{"add_token_types", 2, [this] { return add_token_types(); }},
            {"add_norm (encoder)", 4, [this] { return add_norm(); }},
            {"linear (gelu)", 12, [this] { return linear(); }},
            {"attend (bidirectional)", 12, [this] { return attend(); }, true}};
  }

  std::vector<Buffer> forward() override { return {}; }

 private:
  Rows add_token_types() {
    probe_.upload({{.sequence = 0, .rows = 150, .second_start = 9},
                   {.sequence = 1, .rows = 1},
                   {.sequence = 2, .rows = 37}});
    device_.add_token_types(types_, probe_.feed(hidden_), probe_.rows());
    return probe_.read(hidden_.buffer);
  }

  Rows add_norm() {
    probe_.feed(residual_);
    device_.add_norm(residual_.buffer, probe_.feed(hidden_), norm_, hidden_.buffer, probe_.rows());
    return joined(probe_.read(residual_.buffer), probe_.read(hidden_.buffer));
  }

  Rows linear() {
    device_.linear(probe_.feed(hidden_), up_, attended_, probe_.rows());
    return probe_.read(attended_);
  }

  Rows attend() {
    const AttentionOptions options{.scale = 1 / std::sqrt(static_cast<float>(shape_.head_size)),
                                   .is_bidirectional = true};
    device_.rope_and_store(probe_.feed(qkv_), {}, {}, layer_, probe_.rows());
    device_.attend(qkv_.buffer, layer_, options, attended_, probe_.rows());
    return probe_.read(attended_);
  }

  AttentionShape shape_;
  int layer_;
  Input qkv_, hidden_, residual_;
  Buffer attended_;
  Matrix types_{}, up_{};
  Norm norm_{};
};

class ReadOutTrial final : public Trial {
 public:
  ReadOutTrial(const ModelConfig& config, Probe& probe)
      : Trial(probe),
        hidden_(probe.random_input(config.hidden_size, 1)),
        means_(device_.allocate(runs.size(), config.hidden_size)),
        exact_means_(device_.allocate(runs.size(), config.hidden_size, Precision::float32)),
        scores_(device_.allocate(runs.size(), classes, Precision::float32)) {
    const std::vector<float> head = probe.random_weights(classes, config.hidden_size);
    head_ = device_.load_matrix({.parts = {view_of(head, config.hidden_size)},
                                 .bias = std::vector<float>(classes, 1),
                                 .is_exact = true});
  }

  std::vector<Check> checks() override {
    return {{"average", 2, [this] { return average(); }},
            {"linear (classes)", 12, [this] { return classify(); }}};
  }

  std::vector<Buffer> forward() override { return {}; }

 private:
  static constexpr int classes = 3;
  static constexpr std::array<RowRun, 3> runs{{{5, 32}, {0, 1}, {1, 3}}};

  Rows average() {
    probe_.upload({{0, 0, 37}});
    device_.average(probe_.feed(hidden_), runs, means_);
    device_.average(hidden_.buffer, runs, exact_means_);
    return joined(probe_.read(means_, runs.size()), probe_.read(exact_means_, runs.size()));
  }

  Rows classify() {
    device_.linear(means_, head_, scores_, runs.size());
    return probe_.read(scores_, runs.size());
  }

  Input hidden_;
  Buffer means_, exact_means_, scores_;
  Matrix head_{};
};

}  // namespace

void add_pooling_trials(const ModelConfig& config, Probe& probe, Trials& trials) {
  if (config.is_encoder) trials.push_back(std::make_unique<EncoderTrial>(config, probe));
  if (config.pooler) trials.push_back(std::make_unique<ReadOutTrial>(config, probe));
}

}  // namespace troupe::checks
