// The drafter that needs no model. It guesses that text which has been seen will be repeated.
#pragma once

#include <memory>

#include "model/runner/drafter.hpp"

namespace troupe {

struct LookupOptions {
  int max_drafts = 15;
  int min_match = 1;  ///< Tokens of context that must be the same.
  bool shares_outputs = true;
  /// Of other choices' outputs, for one draft key and for all. The first is a power of two.
  int max_key_tokens = 1 << 18;
  int max_total_tokens = 1 << 20;
};

/// It looks in a choice's prediction, prompt and output, in the outputs of other choices with its
/// draft key, running or ended, and at what its grammar forces.
std::shared_ptr<const DrafterSource> lookup_drafting(const LookupOptions& options);

}  // namespace troupe
