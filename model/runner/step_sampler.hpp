// Turns the rows of a forward pass into a step's tokens and scores, a slice of logits at a time.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/step.hpp"
#include "model/device/device.hpp"
#include "model/layers/transformer.hpp"
#include "model/runner/sampler.hpp"

namespace troupe {

class StepSampler {
 public:
  /// A draw and its drafts must fit in `slice_rows`.
  StepSampler(Device& device, Transformer& transformer, Sampler& sampler, int slice_rows);

  /// `tokens` are the rows' inputs. Without drafts it only enqueues.
  void start(const StepPlan& plan, std::span<const TokenId> tokens);
  /// Comes once the device has filled in the results.
  StepResult finish();

 private:
  /// A draw whose drafts are being checked.
  struct OpenRun {
    std::size_t draw = 0;  ///< Among the plan's.
    int first_logit_row = 0;
    std::size_t first_result = 0;
  };

  /// `Task` is Draw or Score.
  template <class Task>
  void enqueue(const std::vector<Task>& tasks, std::span<DrawnToken> results);
  void verify(std::span<const Draw> draws, std::span<const TokenId> tokens);
  void draw_in_rounds(std::span<const Draw> draws, std::span<const TokenId> tokens);

  Device& device_;
  Transformer& transformer_;
  Sampler& sampler_;
  int slice_rows_;

  StepResult result_;
  std::vector<Slot> unaccepted_;  ///< The slots of draws that were only enqueued.
  std::vector<DrawnToken> scored_;
  std::vector<std::int32_t> logit_rows_;
  std::vector<OpenRun> open_;
  std::vector<DrawnToken> round_;
};

}  // namespace troupe
