// The choices of a step mostly have one and the same gap, which need be counted only once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/time.hpp"

namespace troupe {

/// Calls `visit(sample, count)` for each run of equal samples.
template <class Visit>
void for_each_run(std::span<const Duration> samples, Visit visit) {
  for (std::size_t first = 0, end = 0; first < samples.size(); first = end) {
    while (end < samples.size() && samples[end] == samples[first]) ++end;
    visit(samples[first], static_cast<std::int64_t>(end - first));
  }
}

}  // namespace troupe
