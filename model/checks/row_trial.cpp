// Tries the ops that treat each row by itself, at the model's width. They cost little, so every
// model gets all their variants.
#include <array>

#include "model/checks/trial.hpp"

namespace troupe::checks {
namespace {

class RowTrial final : public Trial {
 public:
  RowTrial(const ModelConfig& config, Probe& probe)
      : Trial(probe),
        hidden_(probe.random_input(config.hidden_size, 1)),
        residual_(probe.random_input(config.hidden_size, 1)),
        narrow_(probe.random_input(narrow_width, 1)),
        product_(probe.random_input(outputs, 1)),
        scalar_(probe.random_input(1, 1)),
        logits_(device_.allocate(Probe::num_tokens, outputs, Precision::float32)) {
    const int width = config.hidden_size;
    const std::vector<float> table = probe.random_values(Probe::num_tokens * width, 1);
    scaled_table_ = device_.load_matrix(
        {.parts = {view_of(table, width)}, .embedding_scale = config.embedding_scale});
    load_norms(config);
    load_wide_matrices(width);
    load_activations();
  }

  std::vector<Check> checks() override {
    return {{"embed", 2, [this] { return embed(); }},
            {"all_reduce", 2, [this] { return all_reduce(); }},
            {"add_norm", 4, [this] { return add_norm(); }},
            {"normalize", 4, [this] { return normalize(); }},
            {"combine", 4, [this] { return combine(); }},
            {"linear", 12, [this] { return linear(); }},
            {"gather", 2, [this] { return gather(); }},
            {"linear (logits)", 1, [this] { return logits(); }}};
  }

  std::vector<Buffer> forward() override {
    const int rows = probe_.rows();
    device_.add_norm(probe_.feed(residual_), std::nullopt, norms_.front(), hidden_.buffer, rows);
    device_.linear(hidden_.buffer, gated_, product_.buffer, rows);
    device_.normalize(probe_.feed(narrow_), grouped_norm_, rows);
    device_.combine(narrow_.buffer, product_.buffer, {Combination::Kind::add}, rows);
    return {product_.buffer, narrow_.buffer};
  }

 private:
  static constexpr int outputs = 96;
  static constexpr int narrow_width = 72;
  static constexpr std::array picked{18, 0, 7};

  void load_norms(const ModelConfig& config) {
    const auto values = [&](bool wanted) {
      return probe_.random_values(wanted ? config.hidden_size : 0, 1);
    };
    const float epsilon = config.norm_epsilon;
    norms_ = {device_.load_norm(
                  {config.norm, epsilon, values(true), values(config.norm == NormKind::layer)}),
              device_.load_norm({NormKind::rms, epsilon, values(true), {}, values(true), 0.75F}),
              device_.load_norm({NormKind::none, epsilon, values(true)})};
    grouped_norm_ = device_.load_norm({.epsilon = epsilon,
                                       .weight = probe_.random_values(narrow_width, 1),
                                       .group_size = narrow_width / 2});
  }

  void load_wide_matrices(int width) {
    const std::vector<float> values = probe_.random_weights(2 * outputs, width);
    const TensorView both = view_of(values, width);
    biased_ = device_.load_matrix({{both.slice_rows(outputs, 32), both.slice_rows(0, outputs - 32)},
                                   probe_.random_values(outputs, 1)});
    MatrixSpec spec{.parts = {both.slice_rows(0, outputs)}};
    heads_.push_back(device_.load_matrix(spec));
    spec.activation = Activation::soft_cap;
    spec.limit = 2;
    heads_.push_back(device_.load_matrix(spec));
    spec.activation = Activation::silu;
    spec.gate = both.slice_rows(outputs, outputs);
    gated_ = device_.load_matrix(spec);
  }

  void load_activations() {
    using enum Activation;
    const std::vector<float> values = probe_.random_weights(2 * outputs, narrow_width);
    const TensorView both = view_of(values, narrow_width);
    MatrixSpec spec{.parts = {both.slice_rows(0, outputs)}, .limit = 1, .slope = 1.7F};
    const auto load = [&](std::initializer_list<Activation> activations) {
      for (const Activation activation : activations) {
        spec.activation = activation;
        activated_.push_back(device_.load_matrix(spec));
      }
    };
    load({silu, gelu_tanh, relu, relu_squared, sigmoid});
    spec.gate = both.slice_rows(outputs, outputs);
    load({none, gelu_tanh, clamped_silu});
  }

  Rows embed() {
    probe_.upload({{0, 3, 19}});
    device_.embed(scaled_table_, residual_.table, hidden_.buffer, probe_.rows());
    return probe_.read(hidden_.buffer);
  }

  Rows all_reduce() {
    device_.all_reduce(probe_.feed(hidden_), probe_.rows());
    return probe_.read(hidden_.buffer);
  }

  Rows add_norm() {
    Rows rows;
    for (const Norm norm : norms_) {
      probe_.feed(residual_);
      device_.add_norm(residual_.buffer, probe_.feed(hidden_), norm, hidden_.buffer, probe_.rows());
      rows = joined(joined(rows, probe_.read(residual_.buffer)), probe_.read(hidden_.buffer));
    }
    return rows;
  }

  Rows normalize() {
    device_.normalize(probe_.feed(narrow_), grouped_norm_, probe_.rows());
    return probe_.read(narrow_.buffer);
  }

  Rows combine() {
    using enum Combination::Kind;
    const Buffer into = probe_.feed(narrow_);
    device_.combine(into, probe_.feed(product_), {multiply, 11}, probe_.rows());
    device_.combine(into, product_.buffer, {add}, probe_.rows());
    device_.combine(into, probe_.feed(scalar_), {multiply}, probe_.rows());
    return probe_.read(into);
  }

  Rows linear() {
    return joined(multiply(probe_.feed(hidden_), {biased_, gated_}, product_.buffer, probe_.rows()),
                  multiply(probe_.feed(narrow_), activated_, product_.buffer, probe_.rows()));
  }

  Rows gather() {
    device_.gather(probe_.feed(hidden_), picked, residual_.buffer);
    return probe_.read(residual_.buffer, picked.size());
  }

  Rows logits() { return multiply(residual_.buffer, heads_, logits_, picked.size()); }

  Rows multiply(Buffer in, const std::vector<Matrix>& matrices, Buffer out, int count) {
    Rows rows;
    for (const Matrix matrix : matrices) {
      device_.linear(in, matrix, out, count);
      rows = joined(rows, probe_.read(out, count));
    }
    return rows;
  }

  Input hidden_, residual_, narrow_, product_, scalar_;
  Buffer logits_;
  Matrix scaled_table_{}, biased_{}, gated_{};
  std::vector<Matrix> heads_;
  std::vector<Matrix> activated_;
  std::vector<Norm> norms_;
  Norm grouped_norm_{};
};

}  // namespace

void add_row_trials(const ModelConfig& config, Probe& probe, Trials& trials) {
  trials.push_back(std::make_unique<RowTrial>(config, probe));
}

}  // namespace troupe::checks
