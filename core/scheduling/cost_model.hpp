// What rows cost, fitted to the steps that were measured. docs/accounting.md describes the model.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "core/report.hpp"
#include "core/time.hpp"

namespace troupe {

/// All times are in seconds.
struct CostRates {
  double step = 0;  ///< Whatever it computes.
  double row = 0;

  /// What these rows add to a step.
  double of(const StepPart& part) const { return row * part.num_rows; }
  /// A whole step of these parts.
  double of(std::span<const StepPart> parts) const;
  /// A step's measured time, divided among its parts. The shares sum to it exactly.
  std::vector<Duration> divide(std::span<const StepPart> parts, Duration time) const;
};

class CostModel {
 public:
  void note(std::span<const StepPart> parts, Duration time);
  /// All zero until a step has been noted.
  const CostRates& rates() const { return rates_; }

 private:
  double count_ = 0;
  double rows_ = 0;
  double rows_squared_ = 0;
  double time_ = 0;
  double rows_by_time_ = 0;
  CostRates rates_;
};

}  // namespace troupe
