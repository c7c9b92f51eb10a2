#include "gpu/product_trial.hpp"

#include <cmath>
#include <random>
#include <vector>

#include "gpu/kernels/fast_kernels.hpp"
#include "gpu/kernels/sizes.hpp"
#include "gpu/runtime/fast_paths.hpp"
#include "model/device/convert.hpp"

namespace troupe::cuda {
namespace {

/// Each span's size is 7 times a power of two, as E4M3's 448 is, and its elements have three bits.
/// The power differs between rows and between spans, so that a scale in the wrong place shows.
std::vector<std::byte> random_trial_rows(const ProductTrial& trial) {
  std::minstd_rand random(1);
  std::vector<float> values(std::size_t{1} * round_up(trial.rows, padded_row_unit) * trial.inputs);
  for (std::size_t at = 0; at < values.size(); ++at) {
    const auto row = static_cast<int>(at / trial.inputs);
    const auto column = static_cast<int>(at % trial.inputs);
    const int digit = column % fp8_span == 0 ? 7 : static_cast<int>(random() % 15) - 7;
    values[at] = std::ldexp(static_cast<float>(digit), (row + column / fp8_span) % 3 - 4);
  }
  std::vector<std::byte> bytes(values.size() * size_of(trial.dtype));
  narrow(values, trial.dtype, bytes.data());
  return bytes;
}

std::vector<float> run_trial(const ProductTrial& trial, const TriedProduct& product,
                             const std::byte* in, Queue& queue) {
  const std::size_t row_bytes = trial.out_stride * size_of(trial.dtype);
  std::vector bytes(round_up(trial.rows, padded_row_unit) * row_bytes, std::byte{0xFF});  // NaN
  const DeviceArray<std::byte> out = queue.copy_of(bytes);
  product(in, out.get());
  queue.download(out.get(), std::span(bytes));
  queue.wait();
  std::vector<float> values(std::size_t{1} * trial.rows * trial.outputs);
  for (std::size_t row = 0; row < static_cast<std::size_t>(trial.rows); ++row) {
    widen(&bytes[row * row_bytes], trial.dtype,
          std::span(values).subspan(row * trial.outputs, trial.outputs));
  }
  return values;
}

}  // namespace

void compare_products(const ProductTrial& trial, std::initializer_list<TriedProduct> fast,
                      const TriedProduct& simple, Queue& queue) {
  const DeviceArray<std::byte> in = queue.copy_of(random_trial_rows(trial));
  const std::vector<float> expected = run_trial(trial, simple, in.get(), queue);
  for (const TriedProduct& product : fast) {
    require_close(run_trial(trial, product, in.get(), queue), expected, trial.outputs,
                  trial.tolerance);
  }
}

}  // namespace troupe::cuda
