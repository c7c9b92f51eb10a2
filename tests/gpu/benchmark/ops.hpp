// Times single ops on the first GPU, each fast path beside its simple kernel.
#pragma once

#include "tests/gpu/benchmark/report.hpp"

namespace troupe::test {

void time_ops(bool is_tiny, Report& report);

/// Prints a line of JSON for each measurement of `time_ops`, which describes its work. It needs no
/// GPU.
void print_ops(bool is_tiny);

}  // namespace troupe::test
