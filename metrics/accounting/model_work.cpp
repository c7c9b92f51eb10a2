#include "metrics/accounting/model_work.hpp"

#include <algorithm>
#include <cmath>

namespace troupe {
namespace {

/// The positions that the first `count` rows of a sequence see, all together.
double pairs_until(double count, int window) {
  const double growing = window > 0 ? std::min<double>(count, window) : count;
  return growing * (growing + 1) / 2 + (count - growing) * window;
}

void add_times(EstimatedWork& sum, const EstimatedWork& each, double count) {
  sum.flops += each.flops * count;
  sum.read_bytes += each.read_bytes * count;
  sum.write_bytes += each.write_bytes * count;
}

}  // namespace

EstimatedWork ModelWork::of(std::span<const StepPart> parts) const {
  EstimatedWork sum{.read_bytes = weight_bytes};
  double num_rows = 0;
  double num_logits = 0;
  for (const StepPart& part : parts) {
    num_rows += part.num_rows;
    num_logits += part.num_logits;
    const int end = part.first_position + part.num_rows;
    for (const Attention& layers : attention) {
      sum.flops += layers.flops_per_pair * (pairs_until(end, layers.window) -
                                            pairs_until(part.first_position, layers.window));
      const int first_seen =
          layers.window > 0 ? std::max(0, part.first_position + 1 - layers.window) : 0;
      sum.read_bytes += layers.bytes_per_position * (end - first_seen);
    }
  }
  add_times(sum, row, num_rows);
  add_times(sum, logit_row, num_logits);
  add_times(sum, {0, state_bytes, state_bytes}, static_cast<double>(parts.size()));
  if (num_logits > 0) sum.read_bytes += head_bytes;
  for (const Experts& layer : experts) {
    // As if the router chose evenly.
    const double unused = std::pow(1 - 1.0 * layer.num_chosen / layer.count, num_rows);
    sum.read_bytes += layer.bytes_each * layer.count * (1 - unused);
  }
  return sum;
}

}  // namespace troupe
