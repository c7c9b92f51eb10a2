// Follows the KV events of a simulation, as a router would.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "tests/actors/rig.hpp"
#include "tests/actors/simulator/hazard.hpp"

namespace troupe::test {

class KvSubscriber {
 public:
  /// Gives `options` an outlet for each replica.
  explicit KvSubscriber(RigOptions& options);

  /// The events must tell of blocks that the clients' sequences hold, and of no removal of a block
  /// that is not there. What they leave must be what `at_rest`, if any, counts as cached.
  void check(const std::vector<const Client*>& clients,
             const std::optional<MetricsSnapshot>& at_rest, HazardCounts& hazards) const;

 private:
  int block_size_;
  bool has_one_group_;
  std::vector<std::shared_ptr<std::vector<KvChange>>> changes_;  ///< By replica.
};

}  // namespace troupe::test
