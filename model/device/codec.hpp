// The one form that every quantized format is brought to, so that devices see few.
//
//   weight = scale * sub_scale * (value(code) - zero_point) - minimum * sub_minimum
//
// A row's inputs lie in spans, and a span's in groups. A scale and a minimum belong to a span, and
// the three others to a group. What a codec lacks is 1 for a factor, and else 0.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace troupe {

enum class CodeKind : std::uint8_t {
  integer,  ///< code - zero
  table,    ///< table[code], of 4 bits. FP4's values are doubled there, and its scales halved.
  e4m3,     ///< A byte's float.
};

/// The narrowest type that holds every scale and minimum exactly.
enum class ScaleType : std::uint8_t { f32, f16, bf16, power_of_two };
enum class SubScaleType : std::uint8_t { none, int8, e4m3 };

struct Codec {
  CodeKind kind = CodeKind::integer;
  int bits = 0;  ///< 2 to 6, or 8.
  int zero = 0;
  std::array<std::int8_t, 16> table{};
  /// A multiple of 16, or 0 for the whole row. The last span may be short, and so may a row.
  int span_size = 0;
  int group_size = 0;  ///< A multiple of 16 that divides the span's size, or 0 for the whole span.
  ScaleType scale_type = ScaleType::f32;
  SubScaleType sub_scale_type = SubScaleType::none;
  bool has_zero_points = false;  ///< Each is a code. Only for integers whose `zero` is 0.
  bool has_minimums = false;     ///< With sub-minimums if it has sub-scales.
  bool has_nibble_subs = false;  ///< It has sub-scales and sub-minimums, and all are from 0 to 15.

  bool operator==(const Codec&) const = default;
};

/// Consecutive inputs of one output, unpacked. What the codec lacks is empty.
struct CodedRow {
  std::vector<std::uint8_t> codes;  ///< [inputs]
  std::vector<float> scales;        ///< [spans], as is the next. All are finite.
  std::vector<float> minimums;
  std::vector<std::uint8_t> sub_scales;  ///< [groups], as are the next two. These are raw bytes.
  std::vector<std::uint8_t> sub_minimums;
  std::vector<std::uint8_t> zero_points;
};

/// A stored matrix, [outputs, inputs], which is read a row at a time and by any number of threads.
class CodedMatrix {
 public:
  CodedMatrix(std::string name, const Codec& codec) : name_(std::move(name)), codec_(codec) {}
  CodedMatrix(const CodedMatrix&) = delete;
  CodedMatrix& operator=(const CodedMatrix&) = delete;
  virtual ~CodedMatrix() = default;

  const std::string& name() const { return name_; }
  const Codec& codec() const { return codec_; }

  /// `first` starts a span or, where that is the whole row, a group. It reuses the room in `to`,
  /// and never throws: a damaged matrix is refused when it is opened.
  virtual void read(std::int64_t row, std::int64_t first, std::int64_t count,
                    CodedRow& to) const = 0;
  /// Empty if the inputs are in their own order. Else stored column i meets input `order[i]`.
  virtual std::span<const std::int32_t> input_order() const { return {}; }

 private:
  std::string name_;
  Codec codec_;
};

float from_e4m3(std::uint8_t byte);

/// The weights of a row that `read` gave, in stored order.
void decode(const Codec& codec, const CodedRow& row, std::span<float> weights);

}  // namespace troupe
