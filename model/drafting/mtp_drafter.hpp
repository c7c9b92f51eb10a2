// Drafts from a checkpoint's own MTP head.
#pragma once

#include <memory>

#include "model/runner/drafter.hpp"

namespace troupe {

/// The head's keys and values lie in the model's blocks, each at the position of the hidden state
/// that it was made from. Throws SetupError for a family whose head is not implemented.
std::shared_ptr<const DrafterSource> mtp_drafting(const ModelConfig& model, int max_drafts);

}  // namespace troupe
