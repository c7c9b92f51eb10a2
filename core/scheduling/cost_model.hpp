// What rows cost, fitted to the steps that were measured. docs/accounting.md describes the model.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <vector>

#include "core/report.hpp"
#include "core/time.hpp"

namespace troupe {

/// Steps are sorted by their rows: 1, 2, up to 4, up to 8 and so on.
inline constexpr std::size_t num_step_sizes = 14;

inline std::size_t step_size_of(int num_rows) {
  const auto size = std::bit_width(static_cast<unsigned>(std::max(num_rows, 1) - 1));
  return std::min<std::size_t>(size, num_step_sizes - 1);
}

/// The pairs of a row and a position that it attends to.
inline double pairs_of(const StepPart& part) {
  return part.num_rows * (part.first_position + (part.num_rows + 1) / 2.0);
}

/// All times are in seconds.
struct CostRates {
  double step = 0;  ///< Whatever it computes.
  double row = 0;
  double logits = 0;    ///< For a row that needs them.
  double pair = 0;      ///< See `pairs_of`.
  double position = 0;  ///< That a choice reads from the cache, once for all its rows.
  /// For each size, the share by which its steps took longer than the rates say. A few rows hide
  /// behind the reading of the weights and many do not, so no straight line fits both.
  std::array<double, num_step_sizes> excess{};

  /// What these rows add to a step.
  double of(const StepPart& part) const {
    return row * part.num_rows + logits * part.num_logits + pair * pairs_of(part) +
           position * (part.first_position + part.num_rows);
  }
  double correction(int num_rows) const { return 1 + excess[step_size_of(num_rows)]; }
  /// A whole step of these parts.
  double of(std::span<const StepPart> parts) const;
  /// A step's measured time, divided among its parts. The shares sum to it exactly.
  std::vector<Duration> divide(std::span<const StepPart> parts, Duration time) const;
};

/// Least squares on the relative error, with no rate below zero. Each size of step counts the same
/// and keeps its own recent past, so an hour of large steps does not erase what a small one costs.
class CostModel {
 public:
  static constexpr std::size_t num_terms = 5;
  /// In the order of the rates.
  using Terms = std::array<double, num_terms>;

  /// Sums over steps, each with its terms divided by its time.
  struct Sums {
    double count = 0;
    Terms terms{};
    std::array<Terms, num_terms> products{};

    void add(const Sums& other, double weight);
  };

  void note(std::span<const StepPart> parts, Duration time);
  /// All zero until a step has been noted.
  const CostRates& rates() const { return rates_; }

 private:
  void fit();

  std::array<Sums, num_step_sizes> sums_{};
  CostRates rates_;
};

}  // namespace troupe
