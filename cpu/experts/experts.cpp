#include "cpu/experts/experts.hpp"

#include <algorithm>

#include "core/support/check.hpp"
#include "cpu/norm/combine.hpp"

namespace troupe::cpu {
namespace {

// A few MiB at real widths, so a wave's rows stay in the last-level cache. An expert that lies in
// two waves is read twice, but by then there are enough rows to hide that.
constexpr int max_wave_visits = 512;

template <class T>
void grow(std::vector<T>& items, std::size_t size) {
  items.resize(std::max(items.size(), size));
}

}  // namespace

void Experts::Room::reserve(int count, int width) {
  const std::int64_t bytes = count * Rows::stride_for(width) * sizeof(float);
  if (bytes > memory_.size()) memory_ = Mapping(bytes, Pages::small);
}

Rows Experts::Room::rows(int count, int width) const {
  const Rows rows{memory_.data<float>(), count, width, Rows::stride_for(width)};
  TROUPE_CHECK(count * rows.stride * std::int64_t{sizeof(float)} <= memory_.size());
  return rows;
}

void Experts::reserve(const PackedMixture& mixture, int max_rows) {
  const RoutingRule& rule = mixture.routing.rule;
  check_routing(mixture.routing);
  TROUPE_CHECK(std::ssize(mixture.up) == rule.num_experts);
  TROUPE_CHECK(std::ssize(mixture.down) == rule.num_experts);
  const PackedMatrix& up = mixture.up.front();
  const PackedMatrix& down = mixture.down.front();
  TROUPE_CHECK(up.outputs == down.inputs);
  const int visits = max_rows * rule.top_k;
  const int wave = std::min(visits, max_wave_visits);
  routing_.reserve(pool_.size(), routing_room(rule));
  inputs_.reserve(max_rows, up.inputs);
  outer_.reserve(wave, std::max(up.inputs, down.outputs));
  inner_.reserve(wave, up.outputs);
  linear_.reserve(wave, std::max(up.inputs, down.inputs));
  grow(chosen_, visits);
  grow(visit_of_, visits);
  grow(row_of_, visits);
  grow(visits_to_, rule.num_experts);
  products_.reserve(rule.num_experts);
}

void Experts::run(const Rows& in, const Rows& logits, const PackedMixture& mixture,
                  const Rows& out) {
  const RoutingRule& rule = mixture.routing.rule;
  const int visits = in.count * rule.top_k;
  TROUPE_CHECK(visits <= std::ssize(chosen_));
  route(logits, mixture.routing);
  sort_visits(in.count, rule);
  const Rows inputs = inputs_.rows(in.count, in.width);
  pool_.for_each_row(in.count, [&](int row) {
    std::copy_n(in[row], in.width, inputs[row]);
    std::fill_n(out[row], out.width, 0.0F);
  });
  for (int first = 0; first < visits; first += max_wave_visits) {
    const Range wave{first, std::min(first + max_wave_visits, visits)};
    const Rows gathered = outer_.rows(wave.size(), in.width);
    const Rows inner = inner_.rows(wave.size(), mixture.up.front().outputs);
    const Rows results = outer_.rows(wave.size(), out.width);
    pool_.for_each_row(wave.size(), [&](int at) {
      std::copy_n(inputs[row_of_[first + at]], in.width, gathered[at]);
    });
    multiply(wave, gathered, mixture.up, inner);
    multiply(wave, inner, mixture.down, results);
    add_results(wave, results, rule.top_k, out);
  }
}

void Experts::route(const Rows& logits, const Routing& routing) {
  const int top_k = routing.rule.top_k;
  const Rows room = routing_.rows(pool_.size(), routing_room(routing.rule));
  pool_.run(logits.count, [&](int row, int thread) {
    route_row(logits[row], routing, room[thread], std::span(chosen_).subspan(row * top_k, top_k));
  });
}

/// A counting sort.
void Experts::sort_visits(int rows, const RoutingRule& rule) {
  const std::span experts = std::span(visits_to_).first(rule.num_experts);
  std::ranges::fill(experts, Range{});
  for (int at = 0; at < rows * rule.top_k; ++at) ++experts[chosen_[at].expert].end;
  for (int first = 0; Range & visits : experts) {
    const int count = visits.size();
    visits = {first, first};
    first += count;
  }
  for (int at = 0; at < rows * rule.top_k; ++at) {
    visit_of_[at] = experts[chosen_[at].expert].end++;
    row_of_[visit_of_[at]] = at / rule.top_k;
  }
}

void Experts::multiply(Range wave, const Rows& in, std::span<const PackedMatrix> matrices,
                       const Rows& out) {
  products_.clear();
  for (std::size_t expert = 0; expert < matrices.size(); ++expert) {
    const Range own = visits_to_[expert].within(wave).shifted(-wave.first);
    if (own.size() > 0) products_.push_back({in.slice(own), &matrices[expert], out.slice(own)});
  }
  linear_.run_all(products_);
}

void Experts::add_results(Range wave, const Rows& results, int top_k, const Rows& sums) {
  pool_.for_each_row(sums.count, [&](int row) {
    for (int at = row * top_k; at < (row + 1) * top_k; ++at) {
      if (visit_of_[at] < wave.first || visit_of_[at] >= wave.end) continue;
      add_weighted_row(sums[row], results[visit_of_[at] - wave.first], chosen_[at].weight,
                       sums.width);
    }
  });
}

}  // namespace troupe::cpu
