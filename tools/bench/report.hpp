// A benchmark's results, for people and for programs.
#pragma once

#include <string>

#include <boost/json/fwd.hpp>

#include "tools/bench/results.hpp"

namespace troupe::bench {

/// Every workload must have had a round.
std::string to_text(const Results& results);

/// These give the fields that docs/bench.md lists. Workloads yet to have a round are left out.
boost::json::object to_json(const Results& results);
boost::json::object to_json(const Ceilings& ceilings);
boost::json::object to_json(const CeilingOptions& options);

/// Writes the format's version, `kind` and `fields`, unless `path` is empty. Throws SetupError,
/// and then an ordinary file is as it was.
void write_report(const std::string& path, std::string_view kind,
                  const boost::json::object& fields);

}  // namespace troupe::bench
