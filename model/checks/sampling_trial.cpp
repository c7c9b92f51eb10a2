// Tries each way to draw a token.
#include <cmath>

#include "core/token_mask.hpp"
#include "model/checks/trial.hpp"

namespace troupe::checks {
namespace {

class SamplingTrial final : public Trial {
 public:
  explicit SamplingTrial(Probe& probe) : Trial(probe), logits_(probe.random_input(vocab_size, 8)) {}

  std::vector<Check> checks() override {
    return {{"sample", 0, [this] { return sample(); }}};
  }
  std::vector<Buffer> forward() override { return {}; }

 private:
  static constexpr int vocab_size = 1000;

  /// For each task, a row of ids and a row of logprobs.
  Rows sample() {
    const std::vector<std::uint32_t> mask(mask_words(vocab_size), 0x11111111);
    const std::vector<LogitEdit> edits{{8, 40, 1, true}, {12, 30}, {4, -INFINITY}};
    const std::vector<SampleTask> tasks{
        {.num_top = 5, .temperature = 0},
        {.row = 1, .num_top = 0, .uniform = 0.3F},
        {.num_top = 0, .temperature = 0.7F, .top_k = 40, .top_p = 0.9F, .uniform = 0.6F},
        {.row = 1, .num_top = 0, .mask = 0, .min_p = 0.2F, .uniform = 0.85F},
        {.num_top = 0, .num_edits = 3, .repetition_penalty = 4, .temperature = 0},
        {.forced = 77, .num_top = 2}};
    probe_.upload({{0, 0, 2}});
    std::vector<DrawnToken> results(tasks.size());
    device_.sample(probe_.feed(logits_), {tasks, edits, mask, vocab_size - 10}, results);
    device_.synchronize();
    Rows rows;
    for (const DrawnToken& result : results) {
      const Logprobs& report = result.logprobs.value();
      std::vector ids{static_cast<float>(result.token), static_cast<float>(report.rank)};
      std::vector logprobs{report.chosen.logprob};
      for (const Candidate& candidate : report.top) {
        ids.push_back(static_cast<float>(candidate.token));
        logprobs.push_back(candidate.logprob);
      }
      rows.insert(rows.end(), {ids, logprobs});
    }
    return rows;
  }

  Input logits_;
};

}  // namespace

void add_sampling_trials(const ModelConfig& /*config*/, Probe& probe, Trials& trials) {
  trials.push_back(std::make_unique<SamplingTrial>(probe));
}

}  // namespace troupe::checks
