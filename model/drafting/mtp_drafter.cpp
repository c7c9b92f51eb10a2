#include "model/drafting/mtp_drafter.hpp"

#include <algorithm>
#include <optional>

#include "model/drafting/guesser.hpp"
#include "model/drafting/mtp_head.hpp"

namespace troupe {
namespace {

class MtpDrafter final : public Drafter {
 public:
  MtpDrafter(const ModelConfig& head, const DrafterSetup& setup)
      : device_(setup.device),
        model_hidden_(setup.target.hidden()),
        head_(setup.device, head, setup.weights, setup.target.weights(), setup.rank),
        guesser_(setup),
        kept_rows_(setup.max_slots) {}

  void prepare(const PassLimits& limits) override {
    pass_.emplace(device_, limits, [this](int rows) { head_.forward(rows); });
  }

  void seat(const SlotStart& start) override { guesser_.seat(start.slot); }

  /// The first draft comes from the pass of the step before. For each later one, the head's own
  /// output stands in for the model's hidden state.
  void draft(const StepPlan& plan, std::span<TokenId> tokens) override {
    std::vector<Draw> open = drafting_draws(plan);
    std::vector<std::int32_t> rows(open.size());
    std::ranges::transform(open, rows.begin(),
                           [&](const Draw& draw) { return kept_row(draw.slot); });
    for (int depth = 0; !open.empty(); ++depth) {
      guesser_.guess(head_.logits(rows), open, depth, tokens);
      std::vector<std::int32_t> followed;
      PartialBatch next(plan);
      for (std::size_t i = 0; i < open.size(); ++i) {
        if (open[i].num_drafts == depth + 1) continue;
        const int row = open[i].row + depth;
        followed.push_back(rows[i]);
        rows[followed.size() - 1] = next.add(row, tokens.subspan(row + 1, 1));
      }
      std::erase_if(open, [&](const Draw& draw) { return draw.num_drafts == depth + 1; });
      rows.resize(open.size());
      if (open.empty()) break;
      head_.follow_own(followed);
      pass_->run(next.inputs());
    }
  }

  /// Runs the head on all the step's rows, each with the token that came after it.
  std::vector<Proposal> observe(const StepPlan& plan, std::span<const TokenId> tokens,
                                std::span<const DrawnRun> runs) override {
    if (tokens.empty()) return {};
    // A row with no known sequel ends its sequence, or is a rejected draft.
    std::vector<TokenId> after(tokens.size());
    for (const Segment& segment : plan.segments)
      std::copy_n(tokens.begin() + segment.first_row + 1, segment.num_rows - 1,
                  &after[segment.first_row]);
    for (const Sequel& sequel : plan.sequels) after[sequel.row] = sequel.token;
    std::vector<DrawnRun> followed(runs.begin(), runs.end());
    for (int last_row = -1; DrawnRun & run : followed) {
      const int row = run.draw.row + static_cast<int>(run.drawn.size()) - 1;
      // Siblings that fork share a row, which can be followed by only one of their tokens.
      if (row != last_row) after[row] = run.drawn.back().token;
      if (after[row] != run.drawn.back().token) run.room = 0;
      last_row = kept_row(run.draw.slot) = row;
    }
    PartialBatch all(plan);
    for (const Segment& segment : plan.segments)
      all.add(segment.first_row, std::span(after).subspan(segment.first_row, segment.num_rows));
    head_.follow(model_hidden_, static_cast<int>(tokens.size()));
    pass_->run(all.inputs());
    if (!plan.copies.empty()) device_.copy_blocks(plan.copies);  // Now with the head's part.
    device_.synchronize();
    return guesser_.propose(followed);
  }

 private:
  std::int32_t& kept_row(Slot slot) { return kept_rows_.at(static_cast<std::size_t>(slot)); }

  Device& device_;
  Buffer model_hidden_;
  MtpHead head_;
  Guesser guesser_;
  std::optional<ForwardPass> pass_;
  std::vector<std::int32_t>
      kept_rows_;  ///< By slot: its last accepted row in the head's last pass.
};

class MtpSource final : public DrafterSource {
 public:
  MtpSource(const ModelConfig& model, int max_drafts)
      : head_(describe_mtp_head(model)), max_drafts_(max_drafts) {}

  int max_drafts() const override { return max_drafts_; }
  const ModelConfig* network() const override { return &head_; }
  std::unique_ptr<Drafter> load(const DrafterSetup& setup) const override {
    return std::make_unique<MtpDrafter>(head_, setup);
  }

 private:
  ModelConfig head_;
  int max_drafts_;
};

}  // namespace

std::shared_ptr<const DrafterSource> mtp_drafting(const ModelConfig& model, int max_drafts) {
  return std::make_shared<const MtpSource>(model, max_drafts);
}

}  // namespace troupe
