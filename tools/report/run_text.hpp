// Writes out a past run for a person to read.
#pragma once

#include <string>
#include <vector>

#include "tools/report/run.hpp"

namespace troupe::report {

/// `notes` come at the end, with those on what the log cannot tell.
std::string text_of(const Run& run, std::vector<std::string> notes);

}  // namespace troupe::report
