// Follows how much of the KV cache each request holds.
#pragma once

#include <cstdint>
#include <vector>

#include "core/kv/block_pool.hpp"
#include "core/report.hpp"
#include "core/scheduling/step_builder.hpp"

namespace troupe {

class KvMeter {
 public:
  /// A choice gets blocks only as a step is planned for it.
  void note(const StepNotes& planned);
  /// Call it before a choice that has released its blocks is destroyed.
  std::vector<KvShareChange> take_changes(const BlockPool& pool);

 private:
  std::vector<ChoiceState*> holders_;
};

}  // namespace troupe
