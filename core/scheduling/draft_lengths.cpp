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

std::vector<int> likeliest_drafts(const DraftOffers& offers, int max_rows) {
  std::vector<DraftRow> rows;
  for (std::size_t part = 0; part < offers.size(); ++part) {
    for (const float chance : offers[part]) rows.push_back({chance, part});
  }
  keep_best(rows, max_rows);
  return count_by_part(rows, offers.size());
}

std::vector<int> fastest_drafts(const DraftOffers& offers, int max_rows,
                                std::span<const StepPart> parts, const CostRates& rates,
                                const DecodeTimes& times) {
  std::vector<DraftRow> rows;
  int num_rows = 0;
  for (std::size_t part = 0; part < parts.size(); ++part) {
    num_rows += parts[part].num_rows;
    for (double num_tokens = 1; const float chance : offers[part]) {
      rows.push_back({std::log1p(chance / num_tokens), part});
      num_tokens += chance;
    }
  }
  const double plain_seconds = times.of(num_rows).value_or(rates.of(parts));
  keep_best(rows, plain_seconds > 0 ? max_rows : 0);

  double least_seconds = plain_seconds;
  double seconds = plain_seconds;
  double worth = 0;
  double best_gain = 0;
  std::size_t best_count = 0;
  for (std::size_t count = 1; count <= rows.size(); ++count) {
    const DraftRow& row = rows[count - 1];
    const double cost = rates.row + rates.logits + rates.pair * parts[row.part].first_position;
    least_seconds += least_cost_share * cost;
    if (++num_rows <= DecodeTimes::max_rows) {
      seconds = std::max(times.of(num_rows).value_or(num_rows * cost), least_seconds);
    } else {
      seconds += cost;
    }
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
