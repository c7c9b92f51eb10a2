// The types of a GGUF file's tensors, and how a block of each becomes codes and scales.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "model/device/codec.hpp"
#include "model/device/tensor.hpp"

namespace troupe::gguf {

/// One span of a codec.
struct Block {
  std::array<std::uint8_t, 256> codes{};
  std::array<std::uint8_t, 16> sub_scales{};
  std::array<std::uint8_t, 16> sub_minimums{};
  float scale = 0;
  float minimum = 0;
};

struct BlockType {
  std::uint32_t id = 0;
  std::string_view name;
  int bytes = 0;               ///< Of a block, which for plain floats is one of them.
  std::optional<DType> dtype;  ///< Only plain floats have it, and they have none of the rest.
  Codec codec;
  int scale_at = 0;  ///< The byte where the scale is. A minimum follows it.
  /// Sets the bits of the codes, sub-scales and sub-minimums, which must be zero.
  void (*unpack_codes)(const std::uint8_t* from, Block& to) = nullptr;

  int size() const { return dtype ? 1 : codec.span_size; }
  Block unpack(const std::byte* block) const;
  bool has_finite_scales(const std::byte* block) const;
};

/// Null if the type is not supported.
const BlockType* find_block_type(std::uint32_t id);

/// "IQ2_XS, but the supported types are F32, ...".
std::string describe_unsupported_type(std::uint32_t id);

}  // namespace troupe::gguf
