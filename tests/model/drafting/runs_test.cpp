#include "tests/model/drafting/decoding.hpp"
#include "tests/model/test_devices.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

/// Knows each choice's output, and gets every token wrong whose place is a multiple of `period`.
class Oracle final : public Drafter {
 public:
  Oracle(std::vector<Decoded> truth, int period)
      : truth_(std::move(truth)), period_(period), num_drawn_(truth_.size()) {}

  void seat(const SlotStart& /*start*/) override {}

  void draft(const StepPlan& plan, std::span<TokenId> tokens) override {
    for (const Draw& draw : plan.draws) {
      const auto slot = static_cast<int>(draw.slot);
      const std::vector<TokenId>& truth = truth_[slot].tokens;
      for (int at = 0; at < draw.num_drafts; ++at) {
        const int place = num_drawn_[slot] + at;
        const TokenId right = place < std::ssize(truth) ? truth[place] : 1;
        tokens[draw.row + 1 + at] = place % period_ == 0 ? (right + 1) % 100 : right;
      }
    }
  }

  std::vector<Proposal> observe(const StepPlan& /*plan*/, std::span<const TokenId> /*tokens*/,
                                std::span<const DrawnRun> runs) override {
    std::vector<Proposal> proposals;
    for (const DrawnRun& run : runs) {
      num_drawn_[static_cast<int>(run.draw.slot)] += static_cast<int>(run.drawn.size());
      proposals.push_back({run.draw.slot, std::vector<float>(run.room, 1)});
    }
    return proposals;
  }

 private:
  std::vector<Decoded> truth_;
  int period_;
  std::vector<int> num_drawn_;
};

struct OracleSource final : DrafterSource {
  OracleSource(std::vector<Decoded> known, int wrong) : truth(std::move(known)), period(wrong) {}

  int max_drafts() const override { return Decoding::max_drafts; }
  std::unique_ptr<Drafter> load(const DrafterSetup& /*setup*/) const override {
    return std::make_unique<Oracle>(truth, period);
  }

  std::vector<Decoded> truth;
  int period;
};

}  // namespace

TEST_CASE("runs of rows give the tokens and logprobs of plain decoding, right drafts or wrong") {
  const TinyModel model(
      GENERATE("llama", "mistral", "gemma4_e", "qwen3_5_moe", "nemotron_h", "deepseek_v3"));
  const std::vector<SlotStart> starts = demanding_starts(model);
  const std::vector<Decoded> plain = decode(model, starts);
  REQUIRE(plain[0].tokens.size() == 34);  // Its end token comes as soon as it may.

  for (const auto& [period, slice_rows] : {std::pair{1, 64}, {3, 9}, {11, 4}, {1000, 64}}) {
    auto device = std::make_unique<WrappedDevice>(exact_cpu());
    device->slice.max_rows = slice_rows;
    const std::vector<Decoded> drafted =
        decode(model, starts, std::make_shared<OracleSource>(plain, period), std::move(device));
    for (std::size_t i = 0; i < starts.size(); ++i) {
      CHECK(drafted[i].tokens == plain[i].tokens);
      CHECK(drafted[i].logprobs == plain[i].logprobs);
      CHECK(drafted[i].num_drafted > 0);
      CHECK((drafted[i].num_accepted == 0) == (period == 1));
    }
  }
}

TEST_CASE("a run takes every right draft, and ends at an end token or the last of max_tokens") {
  const TinyModel model("llama");
  const std::vector<SlotStart> starts = demanding_starts(model);
  const std::vector<Decoded> drafted =
      decode(model, starts, std::make_shared<OracleSource>(decode(model, starts), 1000));
  // 34 = 1 + 4 * 8 + 1, and the last run is cut at its first token, though its drafts are right.
  CHECK(drafted[0].num_drafted == 35);
  CHECK(drafted[0].num_accepted == 28);
  // 30 = 1 + 3 * 8 + 5.
  CHECK(drafted[2].num_drafted == 25);
  CHECK(drafted[2].num_accepted == 25);
}

}  // namespace troupe::test
