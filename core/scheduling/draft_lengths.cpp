#include "core/scheduling/draft_lengths.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>

namespace troupe {
namespace {

/// Each size of step is timed apart, so noise can make a larger one look free. A draft is taken to
/// cost at least this share of what the fitted rates say.
constexpr double least_cost_share = 0.2;

struct DraftRow {
  double worth = 0;
  std::size_t part = 0;
};

/// A part's worths never rise, so its rows stay in order.
void keep_best(std::vector<DraftRow>& rows, int max_rows) {
  std::ranges::stable_sort(rows, std::greater(), &DraftRow::worth);
  rows.resize(std::min<std::size_t>(rows.size(), max_rows));
}

std::vector<int> count_by_part(std::span<const DraftRow> rows, std::size_t num_parts) {
  std::vector<int> lengths(num_parts);
  for (const DraftRow& row : rows) ++lengths[row.part];
  return lengths;
}

}  // namespace

std::vector<int> likeliest_drafts(const DraftOffers& offers, int max_rows, float least_chance) {
  std::vector<DraftRow> rows;
  for (std::size_t part = 0; part < offers.size(); ++part) {
    for (const float chance : offers[part]) {
      if (chance >= least_chance) rows.push_back({chance, part});
    }
  }
  keep_best(rows, max_rows);
  return count_by_part(rows, offers.size());
}

std::vector<int> fastest_drafts(const DraftOffers& offers, int max_rows,
                                std::span<const StepPart> parts, const CostRates& rates) {
  std::vector<DraftRow> rows;
  double fitted = rates.step;
  int num_rows = 0;
  for (std::size_t part = 0; part < parts.size(); ++part) {
    fitted += rates.of(parts[part]);
    num_rows += parts[part].num_rows;
    for (double num_tokens = 1; const float chance : offers[part]) {
      rows.push_back({std::log1p(chance / num_tokens), part});
      num_tokens += chance;
    }
  }
  keep_best(rows, fitted > 0 ? max_rows : 0);

  const double plain_seconds = fitted * rates.correction(num_rows);
  double seconds = plain_seconds;
  double worth = 0;
  double best_gain = 0;
  std::size_t best_count = 0;
  for (std::size_t count = 1; count <= rows.size(); ++count) {
    const DraftRow& row = rows[count - 1];
    const double cost = rates.row + rates.logits + rates.pair * parts[row.part].first_position;
    fitted += cost;
    seconds = std::max(fitted * rates.correction(++num_rows), seconds + least_cost_share * cost);
    worth += row.worth;
    const double gain =
        worth / static_cast<double>(parts.size()) - std::log(seconds / plain_seconds);
    if (gain <= best_gain) continue;
    best_gain = gain;
    best_count = count;
  }
  return count_by_part(std::span(rows).first(best_count), parts.size());
}

}  // namespace troupe
