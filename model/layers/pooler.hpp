// The read-out of a model that does not generate: embeddings and class scores.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/step.hpp"
#include "model/device/device.hpp"
#include "model/pooler_spec.hpp"

namespace troupe {

/// A prompt's answer depends on its own rows alone, so its bits are the same in any step.
class Pooler {
 public:
  /// `head` has the spec's layers, loaded. It works on `max_rows` summaries at once.
  Pooler(Device& device, PoolerSpec spec, std::vector<Matrix> head, int hidden_size, int max_rows);

  /// Waits for the device. An answer that is not finite is null.
  std::vector<std::shared_ptr<const Pooled>> read_out(Buffer hidden,
                                                      std::span<const ReadOut> read_outs);

 private:
  void add_runs(const ReadOut& read_out);
  /// The head's outputs for all of `runs_`, end to end.
  std::vector<float> run_head(Buffer hidden);
  std::shared_ptr<const Pooled> finish(std::span<const float> outputs,
                                       const Pooling& pooling) const;

  Device& device_;
  PoolerSpec spec_;
  std::vector<Matrix> head_;
  int num_outputs_;
  int max_rows_;
  std::vector<Buffer> buffers_;  ///< The summaries, and then each layer's outputs.
  std::vector<RowRun> runs_;
};

}  // namespace troupe
