// Compares a fast product with the simple one, on random rows.
#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>

#include "gpu/runtime/queue.hpp"
#include "model/device/tensor.hpp"

namespace troupe::cuda {

struct ProductTrial {
  DType dtype;  ///< Of `in` and `out`.
  int inputs;
  int outputs;
  int out_stride;
  int rows;  ///< Of `in` and `out`, which have room for the next multiple of 16.
  double tolerance = 4 * rounding_of(dtype);
};

using TriedProduct = std::function<void(const std::byte* in, std::byte* out)>;

/// Throws unless each fast one agrees. The rows lose nothing if they are rounded to FP8.
void compare_products(const ProductTrial& trial, std::initializer_list<TriedProduct> fast,
                      const TriedProduct& simple, Queue& queue);

}  // namespace troupe::cuda
