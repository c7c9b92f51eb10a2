// `troupe report`: what a log of stats says about a past run.
#pragma once

#include <string>
#include <vector>

namespace troupe::report {

struct Options {
  std::vector<std::string> paths;  ///< "-" is standard input.
  int num_slowest = 5;
};

/// Returns the exit status. A bad line is named on standard error, and the rest is still reported.
int print_report(const Options& options);

}  // namespace troupe::report
