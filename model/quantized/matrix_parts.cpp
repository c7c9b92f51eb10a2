#include "model/quantized/matrix_parts.hpp"

#include <utility>

#include "core/support/arithmetic.hpp"

namespace troupe {
namespace {

/// Eight codes from `first` on, a byte each. For 4 bits, `first` is even.
std::uint64_t eight_codes(const std::byte* codes, int bits, std::int64_t first) {
  std::uint64_t word = 0;
  if (bits == 8) {
    std::memcpy(&word, codes + first, 8);
    return word;
  }
  std::memcpy(&word, codes + first / 2, 4);
  word = (word | word << 16) & 0x0000FFFF0000FFFF;
  word = (word | word << 8) & 0x00FF00FF00FF00FF;
  return (word | word << 4) & 0x0F0F0F0F0F0F0F0F;
}

class MatrixOfParts final : public CodedMatrix {
 public:
  MatrixOfParts(std::string name, std::int64_t num_inputs, MatrixParts parts)
      : CodedMatrix(std::move(name), parts.codec),
        parts_(std::move(parts)),
        span_size_(codec().span_size > 0 ? codec().span_size : num_inputs),
        num_spans_(divide_up(num_inputs, span_size_)) {}

  void read(std::int64_t row, std::int64_t first, std::int64_t count, CodedRow& to) const override {
    to.codes.resize(count);
    read_codes(parts_.codes.row(row), first, to.codes);
    const std::int64_t start = row / parts_.rows_per_scale * num_spans_ + first / span_size_;
    const std::int64_t end = start + divide_up(count, span_size_);
    to.scales.assign(parts_.scales.begin() + start, parts_.scales.begin() + end);
    to.zero_points.clear();
    if (codec().has_zero_points)
      to.zero_points.assign(parts_.zero_points.begin() + start, parts_.zero_points.begin() + end);
    to.sub_scales.clear();
    if (codec().sub_scale_type != SubScaleType::none) {
      to.sub_scales.resize(divide_up(count, codec().group_size));
      std::memcpy(to.sub_scales.data(), parts_.sub_scales.row(row) + first / codec().group_size,
                  to.sub_scales.size());
    }
    to.minimums.clear();
    to.sub_minimums.clear();
  }

  std::span<const std::int32_t> input_order() const override { return parts_.order; }

 private:
  void read_codes(const std::byte* row, std::int64_t first, std::span<std::uint8_t> to) const {
    const int bits = codec().bits;
    const std::uint64_t signs = parts_.is_signed ? 0x8080808080808080 : 0;
    const std::span<const std::int32_t> order = parts_.order;
    std::int64_t at = 0;
    if (order.empty() && first % 2 == 0) {
      for (; at + 8 <= std::ssize(to); at += 8) {
        const std::uint64_t codes = eight_codes(row, bits, first + at) ^ signs;
        std::memcpy(&to[at], &codes, sizeof codes);
      }
    }
    for (; at < std::ssize(to); ++at) {
      const std::int64_t input = order.empty() ? first + at : order[first + at];
      to[at] = code_at(row, bits, input) ^ static_cast<std::uint8_t>(signs);
    }
  }

  MatrixParts parts_;
  std::int64_t span_size_;
  std::int64_t num_spans_;
};

}  // namespace

std::shared_ptr<const CodedMatrix> make_coded_matrix(std::string name, std::int64_t num_inputs,
                                                     MatrixParts parts) {
  return std::make_shared<MatrixOfParts>(std::move(name), num_inputs, std::move(parts));
}

}  // namespace troupe
