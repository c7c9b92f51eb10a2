// Feeds sampling jobs to the GPU in bounded launches, and turns what comes back into results.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/step.hpp"
#include "gpu/kernels/sample_kernel.hpp"
#include "gpu/runtime/queue.hpp"

namespace troupe::cuda {

struct LogitRows {
  const float* logits = nullptr;
  int count = 0;
  int width = 0;
};

class Sampler {
 public:
  explicit Sampler(Queue& queue);

  /// Makes room for rows of logits as wide as this.
  void reserve(int width);
  /// Makes room for so many kept tokens.
  void reserve_places(int count);
  const TokenId* kept_tokens() const { return kept_.get(); }

  void run(const LogitRows& rows, const SampleJob& job, std::span<DrawnToken> results);
  /// Waits for every task so far, but not for later work, and fills their results.
  void finish();
  bool has_finished() { return pending_.empty() || queue_.has_reached_mark(); }

 private:
  struct Pending {
    DrawnToken* result;
    SampleTask task;
    int first_top;
  };

  void add(SampleTask task, const SampleJob& job, DrawnToken& result);
  /// Launches the tasks added since the last launch.
  void launch(const LogitRows& rows, int num_tokens);
  void deliver(const Pending& pending, const Outcome& outcome);

  Queue& queue_;
  int capacity_ = 0;  ///< The most logits in a row, edits in a launch and alternatives pending.
  int num_places_ = 0;
  DeviceArray<TokenId> kept_;

  // The next launch, and where it goes.
  std::vector<PlacedTask> tasks_;
  std::vector<LogitEdit> edits_;
  std::vector<std::uint32_t> masks_;
  DeviceArray<PlacedTask> device_tasks_;
  DeviceArray<LogitEdit> device_edits_;
  DeviceArray<std::uint32_t> device_masks_;
  DeviceArray<float> scratch_;

  // Every task since the last `finish`.
  std::vector<Pending> pending_;
  int num_tops_ = 0;
  DeviceArray<Outcome> device_outcomes_;
  DeviceArray<TokenLogit> device_tops_;
  PinnedArray<Outcome> outcomes_;
  PinnedArray<TokenLogit> tops_;
};

}  // namespace troupe::cuda
