// The record of a finished request, as the server keeps it for those who look later.
#pragma once

#include <cstddef>
#include <memory>

#include "metrics/record.hpp"

namespace troupe {

struct KeptRecord {
  static constexpr std::size_t max_abridged_choices = 16;

  std::shared_ptr<const RequestRecord> record;
  std::size_t omitted_choices = 0;
};

/// Of a record with many choices, a copy with only those that ended last. The request's own figures
/// still cover them all.
KeptRecord abridge(std::shared_ptr<const RequestRecord> record);

}  // namespace troupe
