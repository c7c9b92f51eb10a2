// Tries two adapters of different ranks beside the base model, on a fused and on a gated matrix.
#include <deque>

#include "model/checks/trial.hpp"
#include "model/device/low_rank.hpp"

namespace troupe::checks {
namespace {

class AdapterTrial final : public Trial {
 public:
  explicit AdapterTrial(Probe& probe)
      : Trial(probe),
        hidden_(probe.random_input(width, 1)),
        fused_(device_.load_matrix({.parts = {factor(outputs, width)}})),
        gated_(device_.load_matrix({.parts = {factor(outputs, width)},
                                    .gate = factor(outputs, width),
                                    .activation = Activation::silu})),
        products_(device_.allocate(Probe::num_tokens, outputs)),
        activated_(device_.allocate(Probe::num_tokens, outputs)) {
    device_.reserve_adapters({2, max_rank, Probe::history, {{fused_, 2}, {gated_, 2}}});
    device_.load_adapter(0, {fused_update(max_rank), gated_update(3)});
    device_.load_adapter(1, {fused_update(5)});
    probe_.sequence_adapters = {0, 1, -1};
  }

  std::vector<Check> checks() override {
    return {{"linear (adapters)", 12, [this] {
               probe_.upload({{1, 0, 5}, {2, 0, 3}, {0, 0, 20}});
               forward();
               return joined(probe_.read(products_), probe_.read(activated_));
             }}};
  }

  std::vector<Buffer> forward() override {
    device_.linear(probe_.feed(hidden_), fused_, products_, probe_.rows());
    device_.linear(hidden_.buffer, gated_, activated_, probe_.rows());
    return {products_, activated_};
  }

 private:
  static constexpr int width = 300;
  static constexpr int outputs = 140;
  static constexpr int max_rank = 18;

  TensorView factor(int rows, int cols) {
    return view_of(values_.emplace_back(probe_.random_weights(rows, cols)), cols);
  }

  /// It leaves some outputs between its two modules as they are.
  LowRankUpdate fused_update(int rank) {
    return {fused_,
            {factor(rank, width), factor(2, width)},
            {{false, 0, 0, factor(50, rank), 0.5F}, {false, 70, rank, factor(outputs - 70, 2)}}};
  }

  LowRankUpdate gated_update(int rank) {
    return {
        gated_,
        {factor(rank, width), factor(rank, width)},
        {{false, 0, 0, factor(outputs, rank), 0.5F}, {true, 0, rank, factor(outputs, rank), 0.5F}}};
  }

  std::deque<std::vector<float>> values_;
  Input hidden_;
  Matrix fused_;
  Matrix gated_;
  Buffer products_;
  Buffer activated_;
};

}  // namespace

void add_adapter_trials(const ModelConfig& /*config*/, Probe& probe, Trials& trials) {
  trials.push_back(std::make_unique<AdapterTrial>(probe));
}

}  // namespace troupe::checks
