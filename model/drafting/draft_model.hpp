// Drafts from a smaller model with the same vocabulary.
#pragma once

#include <memory>

#include "model/runner/drafter.hpp"

namespace troupe {

/// The draft model computes every position that the model does, into the same blocks. So it shares
/// the model's prefix hits, forks and snapshots, and needs no scheduling of its own.
std::shared_ptr<const DrafterSource> model_drafting(ModelConfig config,
                                                    std::shared_ptr<const Weights> weights,
                                                    int max_drafts);

}  // namespace troupe
