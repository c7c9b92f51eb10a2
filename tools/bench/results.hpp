// All the rounds of a benchmark, and each server's figures over them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/bench/roofline.hpp"
#include "tools/bench/round.hpp"
#include "tools/bench/statistics.hpp"

namespace troupe::bench {

/// Measured just before a round.
struct RoundCeiling {
  Ceilings machine;
  double tokens_per_second = 0;
};

struct WorkloadResults {
  Workload workload;
  std::vector<std::vector<RoundFigures>> rounds;  ///< [servers, rounds]
  std::vector<RoundCeiling> ceilings;             ///< [rounds], or empty.
};

struct Results {
  std::string started;  ///< In the form of RFC 3339.
  std::vector<Server> servers;
  std::string prompt_file;
  Objectives objectives;
  CeilingOptions ceiling_options;
  std::vector<WorkloadResults> workloads;
};

/// Rates are medians of the rounds, and latencies are over all their samples.
struct Summary {
  bool is_valid = true;  ///< No round had a fault.
  double tokens_per_second = 0;
  double requests_per_second = 0;
  double goodput = 0;  ///< Requests a second that met the objectives.
  /// The first server's rate over this one's. Like the next, unset unless the figures are valid.
  std::optional<double> ratio;
  std::optional<double> share_of_ceiling;
  std::array<std::optional<Distribution>, latency_kinds.size()> latencies;
};

/// One for each server. Each must have had a round.
std::vector<Summary> summarize(const WorkloadResults& results);

/// The median, if ceilings were measured.
std::optional<double> ceiling_of(const WorkloadResults& results);

}  // namespace troupe::bench
