#include "tools/bench/results.hpp"

namespace troupe::bench {
namespace {

Summary summary_of(const std::vector<RoundFigures>& rounds,
                   const std::vector<RoundCeiling>& ceilings) {
  Summary summary;
  std::vector<double> tokens;
  std::vector<double> requests;
  std::vector<double> good;
  std::vector<double> shares;
  for (const RoundFigures& round : rounds) {
    summary.is_valid = summary.is_valid && round.faults.empty();
    tokens.push_back(round.tokens_per_second);
    requests.push_back(round.completed / round.seconds);
    good.push_back(round.good / round.seconds);
    // Each round by its own ceiling, since a shared machine drifts.
    if (!ceilings.empty())
      shares.push_back(round.tokens_per_second / ceilings[shares.size()].tokens_per_second);
  }
  summary.tokens_per_second = median_of(tokens).value();
  summary.requests_per_second = median_of(requests).value();
  summary.goodput = median_of(good).value();
  if (summary.is_valid) summary.share_of_ceiling = median_of(shares);
  for (std::size_t kind = 0; kind < latency_kinds.size(); ++kind) {
    std::vector<double> samples;
    for (const RoundFigures& round : rounds) {
      const std::vector<double>& own = round.latencies.*latency_kinds[kind].second;
      samples.insert(samples.end(), own.begin(), own.end());
    }
    summary.latencies[kind] = distribution_of(std::move(samples));
  }
  return summary;
}

}  // namespace

std::vector<Summary> summarize(const WorkloadResults& results) {
  std::vector<Summary> summaries;
  for (const std::vector<RoundFigures>& rounds : results.rounds) {
    Summary& summary = summaries.emplace_back(summary_of(rounds, results.ceilings));
    if (summary.is_valid && summaries.front().is_valid && summary.tokens_per_second > 0)
      summary.ratio = summaries.front().tokens_per_second / summary.tokens_per_second;
  }
  return summaries;
}

std::optional<double> ceiling_of(const WorkloadResults& results) {
  std::vector<double> rates;
  rates.reserve(results.ceilings.size());
  for (const RoundCeiling& ceiling : results.ceilings) rates.push_back(ceiling.tokens_per_second);
  return median_of(std::move(rates));
}

}  // namespace troupe::bench
