// One round on one server: what happened, and the figures that follow.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/bench/outcome.hpp"
#include "tools/bench/plan.hpp"

namespace troupe::bench {

struct Round {
  std::vector<Outcome> outcomes;  ///< In the order of the plan.
  double seconds = 0;
  double client_cpu_seconds = 0;
  double steal_share = 0;
  std::optional<std::int64_t> accepted_drafts;  ///< By the server's own counter.
};

/// The most milliseconds that a good request takes.
struct Objectives {
  std::optional<double> ttft;
  std::optional<double> tpot;
  std::optional<double> e2el;

  bool any() const { return ttft || tpot || e2el; }
};

/// Reads vLLM's pairs, such as "ttft:200". Throws SetupError.
Objectives parse_objectives(std::span<const std::string> pairs);

/// Samples, in milliseconds.
struct Latencies {
  std::vector<double> ttft;
  std::vector<double> tpot;
  std::vector<double> itl;
  std::vector<double> e2el;
};

inline constexpr std::array<std::pair<std::string_view, std::vector<double> Latencies::*>, 4>
    latency_kinds{{{"ttft", &Latencies::ttft},
                   {"tpot", &Latencies::tpot},
                   {"itl", &Latencies::itl},
                   {"e2el", &Latencies::e2el}}};

/// Tokens and latencies are those of the completed requests.
struct RoundFigures {
  double seconds = 0;
  double client_cpu_seconds = 0;
  double steal_share = 0;
  int completed = 0;
  int failed = 0;
  int good = 0;
  std::int64_t prompt_tokens = 0;
  std::int64_t output_tokens = 0;
  std::optional<std::int64_t> cached_tokens;    ///< Unset if the server does not say.
  std::optional<std::int64_t> accepted_drafts;  ///< Likewise.
  double tokens_per_second = 0;                 ///< Of the kind that the workload counts.
  Latencies latencies;
  /// Why the round does not count: each cause, and the requests that it applies to.
  std::map<std::string, int> faults;
};

RoundFigures figures_of(const Round& round, const Workload& workload,
                        std::span<const PlannedRequest> plan, const Objectives& objectives);

}  // namespace troupe::bench
