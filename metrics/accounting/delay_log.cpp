#include "metrics/accounting/delay_log.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include <boost/unordered/unordered_flat_map.hpp>

namespace troupe {
namespace {

constexpr std::size_t max_culprits = 8;
constexpr std::size_t max_spans_of_a_level = 4;
constexpr std::size_t max_delays = 3;

void add_culprit(Culprits& culprits, const std::shared_ptr<const RequestName>& name,
                 bool is_prefill, double seconds, TimeSpan span) {
  const auto same = std::ranges::find_if(culprits, [&](const Culprit& each) {
    return each.name == name && each.is_prefill == is_prefill;
  });
  if (same == culprits.end()) {
    culprits.push_back({name, is_prefill, seconds, span.start, span.end});
  } else {
    same->seconds += seconds;
    same->last = span.end;
  }
}

/// Of two that cost the same, the one that came first.
void keep_costliest(Culprits& culprits, std::size_t count) {
  if (culprits.size() <= count) return;
  std::ranges::stable_sort(culprits, std::greater(), &Culprit::seconds);
  culprits.resize(count);
}

}  // namespace

void DelayLog::keep(const Offer& offer) {
  offers_.insert(std::ranges::upper_bound(offers_, offer.seconds, std::greater(), &Offer::seconds),
                 offer);
  if (offers_.size() > max_culprits) offers_.pop_back();
  if (offers_.size() == max_culprits) least_offer_ = offers_.back().seconds;
}

void DelayLog::commit(TimePoint from, TimePoint to) {
  if (offers_.empty()) return;
  if (std::exchange(is_marked_, false)) {
    spans_.emplace_back();
    coarsen();
  }
  Span& span = spans_.back();
  span.end = to;
  for (const Offer& offer : offers_)
    add_culprit(span.culprits, *offer.name, offer.is_prefill, offer.seconds, {from, to});
  keep_costliest(span.culprits, max_culprits);
  offers_.clear();
  least_offer_ = 0;
}

/// Where a level has too many spans, its two oldest become one of the next level.
void DelayLog::coarsen() {
  std::size_t end = spans_.size();
  while (end > max_spans_of_a_level) {
    const std::size_t oldest = end - max_spans_of_a_level - 1;
    Span& span = spans_[oldest];
    if (span.level != spans_[end - 1].level) return;
    const auto next = spans_.begin() + static_cast<std::ptrdiff_t>(oldest + 1);
    for (const Culprit& each : next->culprits)
      add_culprit(span.culprits, each.name, each.is_prefill, each.seconds, {each.first, each.last});
    keep_costliest(span.culprits, max_culprits);
    span.end = next->end;
    ++span.level;
    spans_.erase(next);
    end = oldest + 1;
  }
}

void DelayLog::add_since(TimePoint from, const RequestName& victim, Culprits& culprits) const {
  const auto first = std::ranges::upper_bound(spans_, from, {}, &Span::end);
  boost::unordered_flat_map<const RequestName*, std::size_t> places(
      culprits.size() + max_culprits * (spans_.end() - first));
  for (std::size_t i = 0; i < culprits.size(); ++i) places.emplace(culprits[i].name.get(), i);
  for (auto span = first; span != spans_.end(); ++span) {
    for (const Culprit& each : span->culprits) {
      if (each.name.get() == &victim || each.last <= from) continue;
      const double share = each.first >= from
                               ? 1
                               : to_seconds(each.last - from) / to_seconds(each.last - each.first);
      const auto [place, is_new] = places.emplace(each.name.get(), culprits.size());
      if (is_new) culprits.push_back({each.name});
      culprits[place->second].seconds += each.seconds * share;
    }
  }
  keep_costliest(culprits, max_culprits);
  culprits.shrink_to_fit();
}

std::vector<Delay> worst_delays(const Culprits& culprits, Duration limit) {
  Culprits worst = culprits;
  std::ranges::stable_sort(worst, std::greater(), &Culprit::seconds);
  double total = 0;
  for (const Culprit& each : worst) total += each.seconds;
  const double scale = total > to_seconds(limit) ? to_seconds(limit) / total : 1;
  keep_costliest(worst, max_delays);
  std::vector<Delay> delays;
  for (const Culprit& each : worst) {
    const Duration time =
        std::min<Duration>(std::chrono::round<std::chrono::microseconds>(
                               std::chrono::duration<double>(each.seconds * scale)),
                           limit);
    if (time <= Duration::zero()) break;
    limit -= time;
    delays.push_back({each.name->id, each.name->tenant, time});
  }
  return delays;
}

}  // namespace troupe
