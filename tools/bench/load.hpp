// Sends one round of requests to one server.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/bench/http_client.hpp"
#include "tools/bench/plan.hpp"
#include "tools/bench/round.hpp"

namespace troupe::bench {

/// `label` goes before the progress that is shown meanwhile.
Round run_round(const ClientOptions& options, const Server& server, const Workload& workload,
                const std::vector<PlannedRequest>& plan, const std::string& label);

/// Asks for the model's name if `server` lacks it, and has one short request answered.
/// Throws a SetupError that names the server and the cause.
void warm_up(const ClientOptions& options, Server& server, const RequestSource& source);

/// The drafts that it has accepted so far, if its `/metrics` says.
std::optional<std::int64_t> read_accepted_drafts(ClientOptions options, const Server& server);

}  // namespace troupe::bench
