#include "model/gguf/stored_tensor.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/json_file.hpp"
#include "model/checkpoint/scratch_pages.hpp"
#include "model/checkpoint/tensor_conversion.hpp"
#include "model/device/convert.hpp"

namespace troupe::gguf {
namespace {

[[noreturn]] void refuse_tensor(const TensorInfo& tensor, std::string_view fault) {
  throw SetupError(fmt::format("the tensor {} in {} {}", key_in_path(tensor.name),
                               tensor.file->path().string(), fault));
}

std::int64_t row_bytes_of(const TensorInfo& tensor) {
  return tensor.shape.back() / tensor.type->size() * tensor.type->bytes;
}

std::shared_ptr<const std::byte> map_checked(const TensorInfo& tensor) {
  auto bytes = tensor.file->map(tensor.offset, tensor.bytes);
  const BlockType& type = *tensor.type;
  bool is_finite = !type.dtype || all_finite(std::span(bytes.get(), tensor.bytes), *type.dtype);
  for (std::int64_t at = 0; !type.dtype && is_finite && at < tensor.bytes; at += type.bytes)
    is_finite = type.has_finite_scales(bytes.get() + at);
  if (!is_finite) refuse_tensor(tensor, "holds NaN or infinity; the checkpoint is damaged");
  return bytes;
}

/// Where runs of columns move that are shorter than a block, each becomes a span of its own, with
/// the block's scale.
Codec codec_of(const TensorInfo& tensor, const Reordering& columns) {
  Codec codec = tensor.type->codec;
  if (!columns.moves()) return codec;
  const int group_size = codec.group_size > 0 ? codec.group_size : codec.span_size;
  codec.span_size =
      static_cast<int>(std::gcd(std::gcd(columns.run, columns.first), codec.span_size));
  if (codec.span_size % group_size != 0) {
    refuse_tensor(tensor, fmt::format("has heads of {}, which would split the groups of {}",
                                      columns.run, tensor.type->name));
  }
  return codec;
}

class BlockMatrix final : public CodedMatrix {
 public:
  BlockMatrix(const TensorInfo& tensor, const TensorRule& rule)
      : CodedMatrix(key_in_path(tensor.name), codec_of(tensor, rule.columns)),
        type_(*tensor.type),
        rows_(rule.rows),
        columns_(rule.columns),
        row_bytes_(row_bytes_of(tensor)),
        bytes_(map_checked(tensor)) {}

  void read(std::int64_t row, std::int64_t first, std::int64_t count, CodedRow& to) const override {
    const int span_size = codec().span_size;
    const int group_size = codec().group_size;
    const std::byte* blocks = bytes_.get() + rows_.stored_at(row) * row_bytes_;
    for (auto* bytes : {&to.codes, &to.sub_scales, &to.sub_minimums, &to.zero_points})
      bytes->clear();
    to.scales.clear();
    to.minimums.clear();
    for (std::int64_t done = 0; done < count; done += span_size) {
      const std::int64_t column = columns_.stored_at(first + done);
      const Block block = type_.unpack(blocks + column / type_.size() * type_.bytes);
      const std::int64_t start = column % type_.size();
      const std::int64_t end = start + std::min<std::int64_t>(span_size, count - done);
      const auto append = [&](const auto& from, int step, std::vector<std::uint8_t>& bytes) {
        bytes.insert(bytes.end(), from.begin() + start / step,
                     from.begin() + (end + step - 1) / step);
      };
      append(block.codes, 1, to.codes);
      to.scales.push_back(block.scale);
      if (codec().has_minimums) to.minimums.push_back(block.minimum);
      if (group_size == 0) continue;
      append(block.sub_scales, group_size, to.sub_scales);
      if (codec().has_minimums) append(block.sub_minimums, group_size, to.sub_minimums);
    }
  }

 private:
  const BlockType& type_;
  Reordering rows_;
  Reordering columns_;
  std::int64_t row_bytes_;
  std::shared_ptr<const std::byte> bytes_;
};

Tensor reordered(const TensorView& from, const TensorRule& rule) {
  const std::int64_t element_bytes = size_of(from.dtype);
  const auto pages = map_scratch_pages(from.rows * from.cols * element_bytes);
  const std::int64_t run =
      rule.columns.moves() ? std::gcd(rule.columns.run, rule.columns.first) : from.cols;
  for (std::int64_t row = 0; row < from.rows; ++row) {
    for (std::int64_t column = 0; column < from.cols; column += run) {
      std::memcpy(pages.get() + (row * from.cols + column) * element_bytes,
                  from.at(rule.rows.stored_at(row), rule.columns.stored_at(column)),
                  run * element_bytes);
    }
  }
  return {{pages.get(), from.dtype, from.rows, from.cols, from.cols}, pages};
}

float first_value(const TensorInfo& tensor, StoredAs stored_as, float stored) {
  if (stored_as == StoredAs::itself) return stored;
  if (stored_as == StoredAs::plus_one) return stored - 1;
  if (stored > 0) refuse_tensor(tensor, "holds a rate of decay above 0; the checkpoint is damaged");
  return std::log(-stored);
}

}  // namespace

Tensor read_matrix(const TensorInfo& tensor, const TensorRule& rule,
                   std::optional<DType> convert_to) {
  const std::int64_t cols = tensor.shape.back();
  const std::int64_t rows = tensor.bytes / row_bytes_of(tensor);
  if (!rule.rows.fits(rows) || !rule.columns.fits(cols))
    refuse_tensor(tensor, "does not hold whole heads of the size that the metadata gives");
  if (!tensor.type->dtype) {
    const auto coded = std::make_shared<const BlockMatrix>(tensor, rule);
    return {view_of(*coded, convert_to.value_or(DType::bf16), rows, cols), coded};
  }
  const auto bytes = map_checked(tensor);
  Tensor read{{bytes.get(), *tensor.type->dtype, rows, cols, cols}, bytes};
  if (rule.rows.moves() || rule.columns.moves()) read = reordered(read.view, rule);
  if (!convert_to || convert_to == read.view.dtype) return read;
  return convert_tensor(key_in_path(tensor.name), read.view, *convert_to);
}

std::vector<float> read_floats(const TensorInfo& tensor, const TensorRule& rule) {
  const bool is_vector = tensor.shape.size() == 1;
  const Tensor matrix =
      read_matrix(tensor, is_vector ? TensorRule{.columns = rule.rows} : rule, {});
  const TensorView& view = matrix.view;
  std::vector<float> values(view.rows * view.cols);
  for (std::int64_t row = 0; row < view.rows; ++row)
    widen_row(view, row, std::span(values).subspan(row * view.cols, view.cols));
  for (float& value : values) value = first_value(tensor, rule.stored_as, value);
  return values;
}

}  // namespace troupe::gguf
