// Keeps the adapters that steps use in the slots of one rank's device.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/adapter.hpp"
#include "core/step.hpp"
#include "model/config.hpp"
#include "model/device/device.hpp"
#include "model/layers/adaptable.hpp"

namespace troupe {

struct SlotOptions {
  int num_slots = 0;  ///< 0 turns adapters off.
  int max_rank = 0;
  std::vector<std::string> targets;  ///< Ends of the names of the modules to adapt. Empty is all.
};

class AdapterSlots {
 public:
  /// Makes room on the device, which must outlive it.
  AdapterSlots(Device& device, const ModelConfig& config, std::span<const AdaptableMatrix> matrices,
               const SlotOptions& options, int max_rows);

  /// Those that adapters may change. Their modules have the names that `plain_module_name` gives.
  const std::vector<AdaptableMatrix>& matrices() const { return matrices_; }

  /// Loads the adapters that the device lacks, and turns each segment's index among them into its
  /// slot.
  void seat(std::span<const AdapterPtr> adapters, std::span<Segment> segments);

 private:
  struct Occupant {
    std::weak_ptr<const Adapter> adapter;
    std::int64_t last_step = 0;
  };

  int find_slot(const AdapterPtr& adapter) const;
  int load(const AdapterPtr& adapter);

  Device& device_;
  std::vector<AdaptableMatrix> matrices_;
  std::vector<Occupant> occupants_;
  std::vector<int> step_slots_;
  std::int64_t step_ = 0;
};

}  // namespace troupe
