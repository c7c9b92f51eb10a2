// The first half of an update: A x, for some rows that share an adapter.
#pragma once

#include <span>

#include "cpu/lora/packed_update.hpp"
#include "cpu/runtime/rows.hpp"

namespace troupe::cpu {

/// Each sum is one chain of multiply-adds in input order, whichever rows go together.
void reduce_rows(const Rows& in, std::span<const int> rows, const PackedUpdate& update,
                 const Rows& out);

}  // namespace troupe::cpu
