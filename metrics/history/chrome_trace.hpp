// Recent steps and choices in Chrome's trace format, which Perfetto opens.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "metrics/history/calendar.hpp"
#include "metrics/history/recent_steps.hpp"
#include "metrics/recent_requests.hpp"

namespace troupe {

struct TraceContent {
  static constexpr std::size_t max_choices = 2000;

  Calendar calendar;
  std::vector<StepMark> steps;
  RecordList in_flight;  ///< Each as if it ended now.
  RecordList finished;   ///< Those that come last are the first to be left out.
};

/// About how many bytes `chrome_trace` writes.
std::size_t trace_size(const TraceContent& content);

/// A process for each replica, with its steps, and one for each request, with a thread for each
/// choice. Times are microseconds from the first event.
std::string chrome_trace(const TraceContent& content);

}  // namespace troupe
