// Draws the requests of a round, before its clock starts.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/time.hpp"
#include "tools/bench/prompt_file.hpp"
#include "tools/bench/server.hpp"
#include "tools/bench/workload.hpp"

namespace troupe::bench {

struct RequestSource {
  std::vector<FilePrompt> prompts;  ///< Empty draws token ids.
  int vocab_size = 8000;            ///< Ids are below this.
  std::string extra_body = "{}";    ///< A JSON object of fields to set, or with null to leave out.
};

struct PlannedRequest {
  std::string url;
  std::string body;
  Duration arrival{};  ///< From the start of the round.
  int output_len = 0;
};

/// Every call draws other token ids. The arrivals, and a file's prompts, depend on `round` alone.
/// Throws SetupError for a bad `extra_body`.
std::vector<PlannedRequest> plan_round(const Workload& workload, const RequestSource& source,
                                       const Server& server, int round);

}  // namespace troupe::bench
