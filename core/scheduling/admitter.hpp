// Adds waiting choices to the step being planned, as the order, the budget and the KV cache allow.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/admission/admission_forecast.hpp"
#include "core/kv/block_pool.hpp"
#include "core/kv/cache_layout.hpp"
#include "core/report.hpp"
#include "core/scheduler_config.hpp"
#include "core/scheduling/prefill_budget.hpp"
#include "core/scheduling/seating.hpp"
#include "core/scheduling/step_builder.hpp"

namespace troupe {

/// What keeps a choice from starting.
enum class Obstacle : std::uint8_t { none, another_prompt, tokens, slots, kv };

class Admitter {
 public:
  /// The step being planned, in which the choices that were running have their rows.
  struct Draft {
    StepBuilder& step;
    PrefillBudget& budget;
    StepTotals& totals;
    TimePoint now;
  };

  /// All four must outlive it.
  Admitter(const SchedulerConfig& config, const CacheLayout& layout, BlockPool& pool,
           Seating& seating);

  /// Returns what those that still wait are waiting for.
  Obstacle admit(const Draft& draft);
  /// Whether the KV cache would hold all that has started, however late the prompts that are
  /// part-way were read. `reading` is one of them.
  bool has_room_to_delay(const ChoiceState& reading);
  /// Whether it would, however soon any of them reached its end.
  bool has_room_to_hasten();
  void note_end(const ChoiceState& choice, FinishReason reason);

 private:
  /// What a waiting choice would start from.
  struct Approach {
    Prefix prefix;
    int num_missing = 0;
    int num_tokens = 0;  ///< In this step.
    bool cuts_in = false;
    int spare_blocks = 0;
    Obstacle obstacle = Obstacle::none;
  };

  /// How many choices of a wave the forecast lets start.
  enum class Fit : std::uint8_t { none, some, all };

  void keep_promises(const Draft& draft);
  Obstacle admit_in_order(const Draft& draft);
  bool waits_for_own_blocks(ChoiceState& choice, const PrefillBudget& budget);
  void resume_yielded(const Draft& draft);
  void ask_for_slots(const Draft& draft);
  bool find_donors(ChoiceState& asker, const Approach& way);
  void pass(RequestState& request);

  Approach approach(ChoiceState& choice, const PrefillBudget& budget);
  Obstacle start(const Draft& draft, ChoiceState& leader, int num_slots);
  Fit form_wave(ChoiceState& leader, const Approach& way, int num_slots);
  Wave wave_of(const ChoiceState& leader, const Approach& way) const;
  std::vector<Wave> waves_beside(const ChoiceState* except, ReadingOrder& order) const;

  const SchedulerConfig& config_;
  const CacheLayout& layout_;
  BlockPool& pool_;
  Seating& seating_;
  std::optional<AdmissionForecast> forecast_;  ///< Unset under the optimistic policy.
  std::vector<RequestState*> passed_;          ///< In this step.
};

}  // namespace troupe
