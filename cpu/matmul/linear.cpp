#include "cpu/matmul/linear.hpp"

#include <algorithm>
#include <array>

#include "core/support/check.hpp"
#include "cpu/matmul/hadamard.hpp"
#include "cpu/matmul/quantize.hpp"

namespace troupe::cpu {
namespace {

static_assert(rotated_group_words <= quantized_words(group_inputs), "one buffer serves them all");

Rows words_for(const Rows& in, float* room) {
  return {room, in.count, quantized_words(in.width), Rows::stride_for(quantized_words(in.width))};
}

void round_row(Encoding encoding, const float* row, int width, float* to) {
  if (encoding == Encoding::int8) return quantize_row(row, width, to);
  if (encoding == Encoding::rotated) return rotate_row(row, width, to);
  round_row_to_bf16(row, width, to);
}

}  // namespace

void Linear::reserve(int rows, int width) {
  coded_.reserve(rows, width);
  const std::int64_t bytes = rows * Rows::stride_for(quantized_words(width)) * sizeof(float);
  if (bytes > quantized_.size()) quantized_ = Mapping(bytes, Pages::huge);
  const std::int64_t row_bytes = Rows::stride_for(width) * sizeof(float);
  if (row_bytes > scaled_row_.size()) scaled_row_ = Mapping(row_bytes, Pages::small);
}

void Linear::reserve_products(int count) {
  of_heads_.reserve(count);
  staged_.reserve(count);
  ends_.reserve(count);
}

void Linear::run(const Rows& in, const PackedMatrix& matrix, const Rows& out,
                 const RowUpdate* updates) {
  if (!matrix.coded.empty()) return run_all(std::array{Product{in, &matrix, out, updates}});
  run_product(
      {matrix.encoding == Encoding::plain ? in : quantize(in, matrix), &matrix, out, updates},
      pool_);
}

void Linear::run_all(std::span<const Product> products) {
  while (!products.empty()) {
    if (const auto& [in, matrix, out, updates] = products.front(); !matrix->coded.empty()) {
      coded_.add(in, matrix->coded, out, updates);
      products = products.subspan(1);
      continue;
    }
    const std::size_t count = stage(products);
    pool_.for_each_row(ends_.back(), [&](int at) {
      const auto index = std::ranges::upper_bound(ends_, at) - ends_.begin();
      const Rows& in = products[index].in;
      const int row = at - (ends_[index] - in.count);
      round_row(products[index].matrix->encoding, in[row], in.width, staged_[index].in[row]);
    });
    run_products(staged_, ends_, pool_);
    products = products.subspan(count);
  }
  coded_.finish();
}

void Linear::run_by_head(const Rows& in, std::span<const PackedMatrix> heads, const Rows& out) {
  if (in.count == 0) return;
  of_heads_.clear();
  for (int head = 0; const PackedMatrix& matrix : heads) {
    of_heads_.push_back({in.columns(head * matrix.inputs, matrix.inputs), &matrix,
                         out.columns(head * matrix.outputs, matrix.outputs)});
    ++head;
  }
  run_all(of_heads_);
}

/// Takes as many of the products as there is room to round the inputs of, up to a coded one.
std::size_t Linear::stage(std::span<const Product> products) {
  staged_.clear();
  ends_.clear();
  std::int64_t used = 0;
  int rows = 0;
  for (Product product : products) {
    if (!product.matrix->coded.empty()) break;
    TROUPE_CHECK(product.matrix->inverse_gains == nullptr);
    if (product.matrix->encoding != Encoding::plain) {
      product.in = words_for(product.in, quantized_.data<float>() + used);
      used += product.in.count * product.in.stride;
      if (used * std::int64_t{sizeof(float)} > quantized_.size()) break;
      rows += product.in.count;
    }
    staged_.push_back(product);
    ends_.push_back(rows);
  }
  TROUPE_CHECK(!staged_.empty());
  return staged_.size();
}

Rows Linear::quantize(const Rows& in, const PackedMatrix& matrix) {
  const Encoding encoding = matrix.encoding;
  const Rows words = words_for(in, quantized_.data<float>());
  TROUPE_CHECK(words.count * words.stride * std::int64_t{sizeof(float)} <= quantized_.size());
  if (matrix.inverse_gains == nullptr) {
    pool_.for_each_row(in.count,
                       [&](int row) { round_row(encoding, in[row], in.width, words[row]); });
    return words;
  }
  // Only the output head has gains. Beside its product, this is too little work to share out.
  auto* scaled = scaled_row_.data<float>();
  for (int row = 0; row < in.count; ++row) {
    for (int at = 0; at < in.width; ++at) scaled[at] = in[row][at] * matrix.inverse_gains[at];
    round_row(encoding, scaled, in.width, words[row]);
  }
  return words;
}

}  // namespace troupe::cpu
