// Tries each of the model's convolutions and scans, with fewer channels and heads.
#include <algorithm>
#include <set>
#include <tuple>
#include <utility>
#include <variant>

#include "model/checks/trial.hpp"
#include "model/layers/recurrent.hpp"

namespace troupe::checks {
namespace {

/// The steps that every op with state is put through.
class StateTrial : public Trial {
 public:
  std::vector<Check> checks() override {
    return {{op_, 4, [this] { return advance(); }},
            {snapshot_op_, 4, [this] { return step({{2, saved.position + 1, 2}}); }}};
  }

 protected:
  StateTrial(Probe& probe, std::string_view op, std::string_view snapshot_op)
      : Trial(probe), op_(op), snapshot_op_(snapshot_op) {}

 private:
  static constexpr Chunk::Snapshot saved{.position = 7, .sequence = 2};

  Rows step(const std::vector<Chunk>& chunks) {
    probe_.upload(chunks);
    return probe_.read(forward().front());
  }

  /// In the last step a sequence starts anew, over the state that it left.
  Rows advance() {
    Rows rows = step({{0, 0, 19, saved}, {1, 0}});
    rows = joined(rows, step({{1, 1, 2}, {0, 19}}));
    return joined(rows, step({{0, 20}, {1, 0}}));
  }

  std::string_view op_;
  std::string_view snapshot_op_;
};

class ConvolutionTrial final : public StateTrial {
 public:
  ConvolutionTrial(int taps, bool has_silu, Probe& probe)
      : StateTrial(probe, "convolve", "convolve (snapshot)"),
        in_(probe.random_input(channels, 1)),
        out_(device_.allocate(Probe::num_tokens, channels)),
        convolution_(device_.load_convolution({{channels, taps},
                                               probe.random_values(channels * taps, 1),
                                               probe.random_values(channels, 1),
                                               has_silu})),
        layer_(probe.add_state_layer(state_of(ConvolutionShape{channels, taps}))) {}

  std::vector<Buffer> forward() override {
    device_.convolve(probe_.feed(in_), convolution_, layer_, out_, probe_.rows());
    return {out_};
  }

 private:
  static constexpr int channels = 2 * ConvolutionShape::unit_channels + 22;

  Input in_;
  Buffer out_;
  Convolution convolution_;
  int layer_;
};

class ScanTrial final : public StateTrial {
 public:
  ScanTrial(const ScanShape& shape, Probe& probe)
      : StateTrial(probe, "scan", "scan (snapshot)"),
        qkv_(probe.random_input(shape.qkv_width(), 1)),
        gates_(probe.random_input(shape.gates_width(), 2)),
        out_(device_.allocate(Probe::num_tokens, shape.value_width())),
        layer_(probe.add_state_layer(state_of(shape))) {
    const int heads = shape.num_heads;
    ScanSpec spec{shape, probe.random_values(heads, 0.125F), probe.random_values(heads, 1),
                  probe.random_values(shape.kind == ScanKind::selective ? heads : 0, 1)};
    for (float& rate : spec.rate) rate += 0.25F;  // So slow a decay keeps old rows in sight.
    scan_ = device_.load_scan(spec);
  }

  std::vector<Buffer> forward() override {
    probe_.feed(gates_);
    device_.scan(probe_.feed(qkv_), gates_.buffer, scan_, layer_, out_, probe_.rows());
    return {out_};
  }

 private:
  Input qkv_;
  Input gates_;
  Buffer out_;
  int layer_;
  Scan scan_{};
};

/// Up to two key heads, each with up to two heads.
ScanShape fewer_heads(ScanShape shape) {
  const int group = std::min(shape.num_heads / shape.num_key_heads, 2);
  shape.num_key_heads = std::min(shape.num_key_heads, 2);
  shape.num_heads = shape.num_key_heads * group;
  return shape;
}

}  // namespace

void add_state_trials(const ModelConfig& config, Probe& probe, Trials& trials) {
  std::set<std::pair<int, bool>> convolutions;
  std::set<std::tuple<ScanKind, int, int>> scans;
  const auto add_convolution = [&](int taps, bool has_silu) {
    if (!convolutions.emplace(taps, has_silu).second) return;
    trials.push_back(std::make_unique<ConvolutionTrial>(taps, has_silu, probe));
  };
  const auto add_scan = [&](const ScanShape& shape, int taps) {
    add_convolution(taps, /*has_silu=*/true);
    if (!scans.emplace(shape.kind, shape.key_size, shape.value_size).second) return;
    trials.push_back(std::make_unique<ScanTrial>(fewer_heads(shape), probe));
  };
  for (const Sublayer& sublayer : config.sublayers) {
    const LayerSpec* layer = &sublayer.spec;
    if (const auto* spec = std::get_if<DeltaNetSpec>(layer)) add_scan(spec->shape, spec->taps);
    if (const auto* spec = std::get_if<MambaSpec>(layer)) add_scan(spec->shape, spec->taps);
    if (const auto* spec = std::get_if<ShortConvolutionSpec>(layer))
      add_convolution(spec->taps, /*has_silu=*/false);
  }
}

}  // namespace troupe::checks
