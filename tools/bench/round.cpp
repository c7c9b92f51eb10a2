#include "tools/bench/round.hpp"

#include <charconv>
#include <cmath>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/json.hpp"

namespace troupe::bench {
namespace {

/// A server may put a token of its own first, and the next may match an earlier prompt by chance.
constexpr int max_innocent_cached_tokens = 2;
constexpr std::size_t max_distinct_faults = 5;

std::string fault_of(const Outcome& outcome, const Workload& workload, int output_len) {
  if (!outcome.error.empty()) return outcome.error;
  const std::int64_t expected = std::int64_t{output_len} * workload.n;
  if (workload.ignore_eos && outcome.output_tokens != expected)
    return fmt::format("{} output tokens instead of {}", outcome.output_tokens, expected);
  if (!workload.input_len) return {};
  const int sent = *workload.input_len;
  if (const auto counted = outcome.prompt_tokens.value_or(sent);
      counted < sent || counted > sent + 1)
    return fmt::format("{} prompt tokens instead of {}", counted, sent);
  if (outcome.cached_tokens > max_innocent_cached_tokens)
    return fmt::format("{} tokens of a fresh prompt came from a cache", *outcome.cached_tokens);
  return {};
}

std::optional<std::int64_t> accepted_drafts_of(const Round& round) {
  if (round.accepted_drafts) return round.accepted_drafts;
  std::optional<std::int64_t> total;
  for (const Outcome& outcome : round.outcomes) {
    if (outcome.accepted_drafts) total = total.value_or(0) + *outcome.accepted_drafts;
  }
  return total;
}

/// Returns whether the request met the objectives.
bool add_latencies(Latencies& latencies, const Outcome& outcome, const Objectives& objectives) {
  const double ttft = 1e3 * to_seconds(outcome.first_token - outcome.start);
  const double e2el = 1e3 * to_seconds(outcome.end - outcome.start);
  const double later_tokens = static_cast<double>(outcome.output_tokens) / outcome.num_choices - 1;
  const double tpot = later_tokens > 0 ? (e2el - ttft) / later_tokens : 0;
  latencies.ttft.push_back(ttft);
  latencies.e2el.push_back(e2el);
  if (later_tokens > 0) latencies.tpot.push_back(tpot);
  latencies.itl.insert(latencies.itl.end(), outcome.gaps_ms.begin(), outcome.gaps_ms.end());
  return ttft <= objectives.ttft.value_or(ttft) && tpot <= objectives.tpot.value_or(tpot) &&
         e2el <= objectives.e2el.value_or(e2el);
}

}  // namespace

Objectives parse_objectives(std::span<const std::string> pairs) {
  Objectives objectives;
  for (const std::string& pair : pairs) {
    std::optional<double>* target = nullptr;
    if (pair.starts_with("ttft:")) target = &objectives.ttft;
    if (pair.starts_with("tpot:")) target = &objectives.tpot;
    if (pair.starts_with("e2el:")) target = &objectives.e2el;
    double limit = -1;
    const char* end = pair.data() + pair.size();
    if (target == nullptr || std::from_chars(&pair[pair.find(':') + 1], end, limit).ptr != end ||
        !std::isfinite(limit) || limit < 0) {
      throw SetupError(fmt::format(
          "--goodput takes ttft:MS, tpot:MS or e2el:MS, such as ttft:200; got {}", quote(pair)));
    }
    *target = limit;
  }
  return objectives;
}

RoundFigures figures_of(const Round& round, const Workload& workload,
                        std::span<const PlannedRequest> plan, const Objectives& objectives) {
  RoundFigures figures{round.seconds, round.client_cpu_seconds, round.steal_share};
  for (std::size_t i = 0; i < plan.size(); ++i) {
    const Outcome& outcome = round.outcomes[i];
    if (const std::string fault = fault_of(outcome, workload, plan[i].output_len); !fault.empty()) {
      const bool fits =
          figures.faults.size() < max_distinct_faults || figures.faults.contains(fault);
      ++figures.faults[fits ? fault : "other faults"];
    }
    if (!outcome.error.empty()) {
      ++figures.failed;
      continue;
    }
    ++figures.completed;
    figures.prompt_tokens += outcome.prompt_tokens.value_or(workload.input_len.value_or(0));
    figures.output_tokens += outcome.output_tokens;
    if (outcome.cached_tokens)
      figures.cached_tokens = figures.cached_tokens.value_or(0) + *outcome.cached_tokens;
    if (add_latencies(figures.latencies, outcome, objectives)) ++figures.good;
  }
  figures.accepted_drafts = accepted_drafts_of(round);
  if (!workload.speculates && figures.accepted_drafts > 0) {
    figures.faults[fmt::format("{} output tokens were drafts; turn the server's speculation off",
                               *figures.accepted_drafts)] = static_cast<int>(plan.size());
  }
  const auto tokens =
      workload.counts_prompt_tokens() ? figures.prompt_tokens : figures.output_tokens;
  figures.tokens_per_second = static_cast<double>(tokens) / round.seconds;
  return figures;
}

}  // namespace troupe::bench
