// Cuts matrix products into tasks for the threads.
#pragma once

#include <span>

#include "cpu/lora/packed_update.hpp"
#include "cpu/matmul/packed_matrix.hpp"
#include "cpu/runtime/rows.hpp"
#include "cpu/runtime/thread_pool.hpp"

namespace troupe::cpu {

struct Product {
  Rows in;
  const PackedMatrix* matrix = nullptr;
  Rows out;
  const RowUpdate* updates = nullptr;  ///< Null, or what adapters add to each row.
};

// Here `in` has already been rounded as the matrix's encoding says.

void run_product(const Product& product, ThreadPool& pool);

/// All in one run of the pool. `task_ends` is room for a number for each.
void run_products(std::span<const Product> products, std::span<int> task_ends, ThreadPool& pool);

}  // namespace troupe::cpu
