// An engine's settings and the requests for it, at random. All are small, so that limits are near.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tests/actors/rig.hpp"
#include "tests/actors/simulator/dice.hpp"

namespace troupe::test {

struct Workload {
  RigOptions options;
  std::vector<Request> requests;
  /// All are equally important and run to `max_tokens`, so a forecast cannot be wrong.
  bool is_predictable = false;
  /// Sent again and again, until all of `requests` have their answers.
  std::optional<Request> flood;
};

Workload make_workload(Dice& dice);

std::string describe(const RigOptions& options);
std::string describe(const Request& request);

}  // namespace troupe::test
