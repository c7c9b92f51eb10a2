#include "model/lora/adapter_slots.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/check.hpp"
#include "core/support/json.hpp"
#include "model/device/low_rank.hpp"
#include "model/lora/adapter_weights.hpp"
#include "model/lora/module_names.hpp"

namespace troupe {
namespace {

std::vector<AdaptableMatrix> choose_matrices(std::span<const AdaptableMatrix> all,
                                             const ModelConfig& config,
                                             const std::vector<std::string>& targets) {
  std::set<std::string> unmatched(targets.begin(), targets.end());
  const auto is_left_out = [&](const AdaptablePiece& piece) {
    const auto names_it = [&](const std::string& end) {
      return module_ends_with(piece.origin.module, end);
    };
    std::erase_if(unmatched, names_it);
    return !targets.empty() && std::ranges::none_of(targets, names_it);
  };
  std::vector<AdaptableMatrix> chosen;
  for (AdaptableMatrix matrix : all) {
    std::erase_if(matrix.pieces, is_left_out);
    for (AdaptablePiece& piece : matrix.pieces)
      piece.origin.module = plain_module_name(piece.origin.module, config.names.roots);
    if (!matrix.pieces.empty()) chosen.push_back(std::move(matrix));
  }
  if (unmatched.empty()) return chosen;
  throw SetupError(
      fmt::format("--lora-target-modules has {}, but the model has no such module to adapt",
                  quote(*unmatched.begin())));
}

int count_modules(const AdaptableMatrix& matrix) {
  std::set<std::string_view> names;
  for (const AdaptablePiece& piece : matrix.pieces) names.insert(piece.origin.module);
  return static_cast<int>(names.size());
}

/// A rank with some of a module's inputs takes those columns of A and all of B. The ranks' sums
/// then add up to the whole, as those of W do.
LowRankUpdate cut_update(const AdaptableMatrix& matrix, const AdapterWeights& weights) {
  LowRankUpdate update{matrix.matrix};
  std::map<const LoraModule*, int> first_ranks;
  int total_rank = 0;
  for (const auto& [origin, is_gate, first_output, outputs] : matrix.pieces) {
    const auto found = weights.modules.find(origin.module);
    if (found == weights.modules.end()) continue;
    const LoraModule& module = found->second;
    TROUPE_CHECK(module.a.view.cols == origin.inputs && module.b.view.rows == origin.outputs);
    const auto [place, is_new] = first_ranks.try_emplace(&module, total_rank);
    if (is_new) {
      update.a.push_back(module.a.view.slice_cols(origin.first_input, matrix.inputs));
      total_rank += static_cast<int>(module.a.view.rows);
    }
    TensorView b = module.b.view.slice_rows(origin.first_output, outputs);
    b.row_stride *= origin.output_step;
    update.b.push_back({is_gate, first_output, place->second, b, module.scale});
  }
  return update;
}

}  // namespace

AdapterSlots::AdapterSlots(Device& device, const ModelConfig& config,
                           std::span<const AdaptableMatrix> matrices, const SlotOptions& options,
                           int max_rows)
    : device_(device), occupants_(options.num_slots) {
  if (options.num_slots == 0) return;
  matrices_ = choose_matrices(matrices, config, options.targets);
  AdapterRoom room{options.num_slots, options.max_rank, max_rows};
  for (const AdaptableMatrix& matrix : matrices_)
    room.matrices.push_back({matrix.matrix, count_modules(matrix)});
  device_.reserve_adapters(room);
  step_slots_.reserve(options.num_slots);
}

void AdapterSlots::seat(std::span<const AdapterPtr> adapters, std::span<Segment> segments) {
  TROUPE_CHECK(adapters.size() <= occupants_.size());
  ++step_;
  step_slots_.clear();
  // All that are there are marked first, so that none of them makes way.
  for (const AdapterPtr& adapter : adapters) {
    const int slot = step_slots_.emplace_back(find_slot(adapter));
    if (slot >= 0) occupants_[slot].last_step = step_;
  }
  for (std::size_t index = 0; index < adapters.size(); ++index) {
    if (step_slots_[index] < 0) step_slots_[index] = load(adapters[index]);
  }
  for (Segment& segment : segments) {
    TROUPE_CHECK(segment.adapter >= -1 && segment.adapter < std::ssize(adapters));
    if (segment.adapter >= 0) segment.adapter = step_slots_[segment.adapter];
  }
}

int AdapterSlots::find_slot(const AdapterPtr& adapter) const {
  TROUPE_CHECK(adapter != nullptr);
  const auto found = std::ranges::find_if(
      occupants_, [&](const Occupant& occupant) { return occupant.adapter.lock() == adapter; });
  return found == occupants_.end() ? -1 : static_cast<int>(found - occupants_.begin());
}

/// Takes the slot of an adapter that has gone, which frees its memory, or else an empty one, or
/// else the one that has been idle longest.
int AdapterSlots::load(const AdapterPtr& adapter) {
  const auto chosen = std::ranges::min_element(occupants_, {}, [](const Occupant& occupant) {
    return occupant.adapter.expired() ? -occupant.last_step : occupant.last_step;
  });
  std::vector<LowRankUpdate> updates;
  for (const AdaptableMatrix& matrix : matrices_) {
    LowRankUpdate update = cut_update(matrix, *adapter->weights);
    if (!update.a.empty()) updates.push_back(std::move(update));
  }
  const auto slot = static_cast<int>(chosen - occupants_.begin());
  device_.load_adapter(slot, updates);
  *chosen = {adapter, step_};
  return slot;
}

}  // namespace troupe
