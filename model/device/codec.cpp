#include "model/device/codec.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace troupe {
namespace {

float value_of(const Codec& codec, std::uint8_t code) {
  if (codec.kind == CodeKind::e4m3) return from_e4m3(code);
  return static_cast<float>(codec.kind == CodeKind::table ? codec.table[code] : code - codec.zero);
}

float sub_scale_of(const Codec& codec, const CodedRow& row, std::size_t group) {
  if (codec.sub_scale_type == SubScaleType::none) return 1;
  const std::uint8_t byte = row.sub_scales[group];
  if (codec.sub_scale_type == SubScaleType::e4m3) return from_e4m3(byte);
  return static_cast<std::int8_t>(byte);
}

}  // namespace

float from_e4m3(std::uint8_t byte) {
  const int exponent = byte >> 3 & 15;
  const int fraction = byte & 7;
  if (exponent == 15 && fraction == 7) return std::numeric_limits<float>::quiet_NaN();
  const auto digits = static_cast<float>(exponent == 0 ? fraction : 8 + fraction);
  const float size = digits * static_cast<float>(1 << std::max(exponent, 1)) * 0x1p-10F;
  return (byte & 0x80) != 0 ? -size : size;
}

void decode(const Codec& codec, const CodedRow& row, std::span<float> weights) {
  const std::size_t span_size = codec.span_size > 0 ? codec.span_size : weights.size();
  const std::size_t group_size = codec.group_size > 0 ? codec.group_size : span_size;
  for (std::size_t first = 0, group = 0; first < weights.size(); first += group_size, ++group) {
    const std::size_t span = first / span_size;
    const float scale = row.scales[span] * sub_scale_of(codec, row, group);
    const float zero_point = codec.has_zero_points ? row.zero_points[group] : 0.0F;
    float minimum = codec.has_minimums ? row.minimums[span] : 0;
    if (!row.sub_minimums.empty()) minimum *= row.sub_minimums[group];
    for (std::size_t at = first; at < std::min(first + group_size, weights.size()); ++at)
      weights[at] = scale * (value_of(codec, row.codes[at]) - zero_point) - minimum;
  }
}

}  // namespace troupe
