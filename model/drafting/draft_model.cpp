#include "model/drafting/draft_model.hpp"

#include <optional>
#include <utility>

#include "model/drafting/guesser.hpp"

namespace troupe {
namespace {

class ModelDrafter final : public Drafter {
 public:
  ModelDrafter(const ModelConfig& config, const Weights& weights, const DrafterSetup& setup)
      : device_(setup.device), model_(setup.device, config, weights, setup.rank), guesser_(setup) {}

  void prepare(const PassLimits& limits) override {
    pass_.emplace(device_, limits, [this](int rows) { model_.forward(rows); });
  }

  void seat(const SlotStart& start) override { guesser_.seat(start.slot); }

  /// The first pass has every known row of the step. Each later one has a draft of each draw.
  void draft(const StepPlan& plan, std::span<TokenId> tokens) override {
    std::vector<Draw> open = drafting_draws(plan);
    std::vector<std::int32_t> last_rows;
    PartialBatch known(plan);
    for (const Segment& segment : plan.segments) {
      const int end = segment.first_row + segment.num_rows;
      const Draw* draw = last_rows.size() < open.size() ? &open[last_rows.size()] : nullptr;
      const int num_drafts = draw != nullptr && draw->row < end ? draw->num_drafts : 0;
      const int last = known.add(segment.first_row,
                                 tokens.subspan(segment.first_row, segment.num_rows - num_drafts));
      if (num_drafts > 0) last_rows.push_back(last);
    }
    run(known);
    for (int depth = 0; !open.empty();) {
      guesser_.guess(model_.logits(last_rows), open, depth++, tokens);
      std::erase_if(open, [&](const Draw& draw) { return draw.num_drafts == depth; });
      last_rows.clear();
      PartialBatch next(plan);
      for (const Draw& draw : open)
        last_rows.push_back(next.add(draw.row + depth, tokens.subspan(draw.row + depth, 1)));
      run(next);
    }
  }

  /// A draw's last draft was the input of no pass, and is worth one only if it was accepted.
  std::vector<Proposal> observe(const StepPlan& plan, std::span<const TokenId> tokens,
                                std::span<const DrawnRun> runs) override {
    PartialBatch accepted(plan);
    for (const auto& [draw, drawn, room] : runs) {
      const int last = draw.row + draw.num_drafts;
      if (draw.num_drafts > 0 && std::ssize(drawn) > draw.num_drafts)
        accepted.add(last, tokens.subspan(last, 1));
    }
    run(accepted);
    return guesser_.propose(runs);
  }

 private:
  void run(const PartialBatch& batch) {
    if (batch.empty()) return;
    pass_->run(batch.inputs());
    device_.synchronize();
  }

  Device& device_;
  Transformer model_;
  Guesser guesser_;
  std::optional<ForwardPass> pass_;
};

class ModelSource final : public DrafterSource {
 public:
  ModelSource(ModelConfig config, std::shared_ptr<const Weights> weights, int max_drafts)
      : config_(std::move(config)), weights_(std::move(weights)), max_drafts_(max_drafts) {}

  int max_drafts() const override { return max_drafts_; }
  const ModelConfig* network() const override { return &config_; }
  std::unique_ptr<Drafter> load(const DrafterSetup& setup) const override {
    return std::make_unique<ModelDrafter>(config_, *weights_, setup);
  }

 private:
  ModelConfig config_;
  std::shared_ptr<const Weights> weights_;
  int max_drafts_;
};

}  // namespace

std::shared_ptr<const DrafterSource> model_drafting(ModelConfig config,
                                                    std::shared_ptr<const Weights> weights,
                                                    int max_drafts) {
  return std::make_shared<const ModelSource>(std::move(config), std::move(weights), max_drafts);
}

}  // namespace troupe
