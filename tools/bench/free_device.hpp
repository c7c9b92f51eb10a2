// A device that computes nothing and draws tokens at random, so that only the engine costs time.
#pragma once

#include <algorithm>

#include "model/device/idle_device.hpp"

namespace troupe::bench {

class FreeDevice : public IdleDevice {
 public:
  void sample(Buffer /*logits*/, const SampleJob& job, std::span<DrawnToken> results) override {
    for (std::size_t i = 0; i < results.size(); ++i) {
      const auto token = static_cast<TokenId>(job.tasks[i].uniform * job.num_tokens);
      results[i].token = std::min(token, job.num_tokens - 1);
    }
  }
};

}  // namespace troupe::bench
