#include "core/scheduling/cost_model.hpp"

#include <numeric>

namespace troupe {
namespace {

using Terms = CostModel::Terms;
constexpr std::size_t num_terms = CostModel::num_terms;

/// A size remembers about its last 32 steps.
constexpr double share_remembered = 1 - 1.0 / 32;
/// Where steps cannot tell two terms apart, this gives the time to the step and the row. It is
/// measured against the row's term: contexts must differ by tens of positions to say anything.
constexpr Terms ridge{0, 0, 1e-3, 1e3, 1e3};
/// A size's only step may be one in which the process was suspended.
constexpr double max_correction = 10;

double dot(const Terms& left, const Terms& right) {
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
}

/// Gaussian elimination. A term gets 0 if it is left out, or follows from those before it.
Terms solve(const CostModel::Sums& sums, std::array<bool, num_terms> is_used) {
  std::array<Terms, num_terms> matrix = sums.products;
  Terms right = sums.terms;
  for (std::size_t i = 0; i < num_terms; ++i) {
    matrix[i][i] += ridge[i] * sums.products[1][1];
    is_used[i] = is_used[i] && matrix[i][i] > 1e-9 * sums.products[i][i];
    for (std::size_t below = i + 1; is_used[i] && below < num_terms; ++below) {
      const double factor = matrix[below][i] / matrix[i][i];
      for (std::size_t j = i; j < num_terms; ++j) matrix[below][j] -= factor * matrix[i][j];
      right[below] -= factor * right[i];
    }
  }
  Terms rates{};
  for (std::size_t i = num_terms; i-- > 0;) {
    if (is_used[i]) rates[i] = (right[i] - dot(matrix[i], rates)) / matrix[i][i];
  }
  return rates;
}

Terms solve_without_negatives(const CostModel::Sums& sums) {
  std::array<bool, num_terms> is_used{};
  is_used.fill(true);
  while (true) {
    const Terms rates = solve(sums, is_used);
    std::size_t end = num_terms;
    while (end > 0 && rates[end - 1] >= 0) --end;
    if (end == 0) return rates;
    is_used[end - 1] = false;
  }
}

}  // namespace

double CostRates::of(std::span<const StepPart> parts) const {
  double total = step;
  int num_rows = 0;
  for (const StepPart& part : parts) {
    total += of(part);
    num_rows += part.num_rows;
  }
  return total * correction(num_rows);
}

std::vector<Duration> CostRates::divide(std::span<const StepPart> parts, Duration time) const {
  std::vector<Duration> shares(parts.size());
  if (parts.empty()) return shares;
  double whole = step;
  for (const StepPart& part : parts) whole += of(part);
  const double each = (whole > 0 ? step : 1) / static_cast<double>(parts.size());
  const double scale = static_cast<double>(time.count()) / (whole > 0 ? whole : 1);
  Duration left = time;
  for (std::size_t i = 0; i + 1 < parts.size(); ++i) {
    const Duration share(static_cast<Duration::rep>((each + of(parts[i])) * scale));
    left -= shares[i] = std::min(share, left);
  }
  shares.back() = left;
  return shares;
}

void CostModel::Sums::add(const Sums& other, double weight) {
  count += other.count * weight;
  for (std::size_t i = 0; i < num_terms; ++i) {
    terms[i] += other.terms[i] * weight;
    for (std::size_t j = 0; j < num_terms; ++j) products[i][j] += other.products[i][j] * weight;
  }
}

void CostModel::note(std::span<const StepPart> parts, Duration time) {
  if (time <= Duration::zero()) return;
  int num_rows = 0;
  int num_logits = 0;
  double num_pairs = 0;
  double num_positions = 0;
  for (const StepPart& part : parts) {
    num_rows += part.num_rows;
    num_logits += part.num_logits;
    num_pairs += pairs_of(part);
    num_positions += part.first_position + part.num_rows;
  }
  Sums sums{.count = 1, .terms = {1, 1.0 * num_rows, 1.0 * num_logits, num_pairs, num_positions}};
  for (double& term : sums.terms) term /= to_seconds(time);
  for (std::size_t i = 0; i < num_terms; ++i) {
    for (std::size_t j = 0; j < num_terms; ++j) sums.products[i][j] = sums.terms[i] * sums.terms[j];
  }
  Sums& kept = sums_[step_size_of(num_rows)];
  sums.add(kept, share_remembered);
  kept = sums;
  fit();
}

void CostModel::fit() {
  Sums all;
  for (const Sums& sums : sums_) {
    if (sums.count > 0) all.add(sums, 1 / sums.count);
  }
  const Terms rates = solve_without_negatives(all);
  rates_ = {rates[0], rates[1], rates[2], rates[3], rates[4]};
  for (std::size_t size = 0; size < num_step_sizes; ++size) {
    const Sums& sums = sums_[size];
    if (sums.count == 0) continue;
    double squares = 0;
    for (std::size_t i = 0; i < num_terms; ++i) squares += rates[i] * dot(sums.products[i], rates);
    if (squares > 0)
      rates_.excess[size] = std::min(dot(sums.terms, rates) / squares, max_correction) - 1;
  }
}

}  // namespace troupe
