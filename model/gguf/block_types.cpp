#include "model/gguf/block_types.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "model/device/convert.hpp"

namespace troupe::gguf {
namespace {

/// Every type packs its fields alike: of a run of bytes, the lowest `Bits` bits of each come first,
/// then the next bits of each, and so on. This does `num_runs` runs, and puts the fields at
/// `shift`.
template <int Bytes, int Bits>
void spread(const std::uint8_t* from, int num_runs, std::uint8_t* to, int shift = 0) {
  for (int run = 0; run < num_runs; ++run) {
    std::array<std::uint8_t, Bytes>
        bytes;  // A copy cannot overlap `to`, so the loop is vectorized.
    std::memcpy(bytes.data(), from + run * Bytes, Bytes);
    for (int low = 0; low < 8; low += Bits, to += Bytes) {
      for (int i = 0; i < Bytes; ++i) to[i] |= (bytes[i] >> low & ((1 << Bits) - 1)) << shift;
    }
  }
}

/// After `Lead` bytes of scales: 16 of nibbles.
template <int Lead>
void unpack_nibbles(const std::uint8_t* from, Block& to) {
  spread<16, 4>(from + Lead, 1, to.codes.data());
}

/// After `Lead` bytes of scales: 4 of fifth bits and 16 of nibbles.
template <int Lead>
void unpack_five_bits(const std::uint8_t* from, Block& to) {
  spread<1, 1>(from + Lead, 4, to.codes.data(), 4);
  unpack_nibbles<Lead + 4>(from, to);
}

void unpack_q8_0(const std::uint8_t* from, Block& to) {
  std::memcpy(to.codes.data(), from + 2, 32);
  for (int i = 0; i < 32; ++i) to.codes[i] ^= 0x80;
}

/// 16 bytes of sub-scales and sub-minimums, then 64 of codes.
void unpack_q2_k(const std::uint8_t* from, Block& to) {
  for (int group = 0; group < 16; ++group) {
    to.sub_scales[group] = from[group] & 15;
    to.sub_minimums[group] = from[group] >> 4;
  }
  spread<32, 2>(from + 16, 2, to.codes.data());
}

/// From six bits with a zero at 32 to a signed byte.
void centre_sub_scales(Block& block) {
  for (std::uint8_t& sub_scale : block.sub_scales) sub_scale -= 32;
}

/// 32 bytes of third bits, 64 of low bits, and 8 and 4 of the sub-scales' low and high bits.
void unpack_q3_k(const std::uint8_t* from, Block& to) {
  spread<32, 1>(from, 1, to.codes.data(), 2);
  spread<32, 2>(from + 32, 2, to.codes.data());
  spread<8, 4>(from + 96, 1, to.sub_scales.data());
  spread<4, 2>(from + 104, 1, to.sub_scales.data(), 4);
  centre_sub_scales(to);
}

/// Eight of each in 12 bytes. The last four take their high bits from the tops of the first four.
void unpack_six_bit_pairs(const std::uint8_t* from, Block& to) {
  for (int i = 0; i < 4; ++i) {
    to.sub_scales[i] = from[i] & 63;
    to.sub_minimums[i] = from[4 + i] & 63;
    to.sub_scales[4 + i] = (from[8 + i] & 15) | (from[i] >> 6) << 4;
    to.sub_minimums[4 + i] = from[8 + i] >> 4 | (from[4 + i] >> 6) << 4;
  }
}

void unpack_q4_k(const std::uint8_t* from, Block& to) {
  unpack_six_bit_pairs(from + 4, to);
  spread<32, 4>(from + 16, 4, to.codes.data());
}

void unpack_q5_k(const std::uint8_t* from, Block& to) {
  unpack_six_bit_pairs(from + 4, to);
  spread<32, 1>(from + 16, 1, to.codes.data(), 4);
  spread<32, 4>(from + 48, 4, to.codes.data());
}

/// 128 bytes of nibbles, 64 of high bits and 16 of sub-scales.
void unpack_q6_k(const std::uint8_t* from, Block& to) {
  spread<64, 4>(from, 2, to.codes.data());
  spread<32, 2>(from + 128, 2, to.codes.data(), 4);
  std::memcpy(to.sub_scales.data(), from + 192, 16);
}

/// After the scale: 2 and 4 bytes of the sub-scales' high and low bits, then 128 of nibbles.
void unpack_iq4_xs(const std::uint8_t* from, Block& to) {
  spread<1, 2>(from + 2, 2, to.sub_scales.data(), 4);
  spread<1, 4>(from + 4, 4, to.sub_scales.data());
  centre_sub_scales(to);
  spread<16, 4>(from + 8, 8, to.codes.data());
}

using Table = std::array<std::int8_t, 16>;
constexpr Table fp4_values{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
constexpr Table iq4_values{-127, -104, -83, -65, -49, -35, -22, -10,
                           1,    13,   25,  38,  53,  69,  89,  113};

/// Codes that have no zero count up from a minimum.
constexpr Codec by_32(int bits, int zero, ScaleType scale_type = ScaleType::f16) {
  return {.bits = bits,
          .zero = zero,
          .span_size = 32,
          .scale_type = scale_type,
          .has_minimums = zero == 0};
}

constexpr Codec by_256(int bits, int zero, int group_size) {
  Codec codec = by_32(bits, zero);
  codec.span_size = 256;
  codec.group_size = group_size;
  codec.sub_scale_type = SubScaleType::int8;
  codec.has_nibble_subs = bits == 2;
  return codec;
}

constexpr Codec looked_up(Codec codec, const Table& table) {
  codec.kind = CodeKind::table;
  codec.table = table;
  codec.has_minimums = false;
  return codec;
}

constexpr auto block_types = std::to_array<BlockType>({
    {0, "F32", 4, DType::f32},
    {1, "F16", 2, DType::f16},
    {30, "BF16", 2, DType::bf16},
    {8, "Q8_0", 34, {}, by_32(8, 128), 0, unpack_q8_0},
    {2, "Q4_0", 18, {}, by_32(4, 8), 0, unpack_nibbles<2>},
    {3, "Q4_1", 20, {}, by_32(4, 0), 0, unpack_nibbles<4>},
    {6, "Q5_0", 22, {}, by_32(5, 16), 0, unpack_five_bits<2>},
    {7, "Q5_1", 24, {}, by_32(5, 0), 0, unpack_five_bits<4>},
    {10, "Q2_K", 84, {}, by_256(2, 0, 16), 80, unpack_q2_k},
    {11, "Q3_K", 110, {}, by_256(3, 4, 16), 108, unpack_q3_k},
    {12, "Q4_K", 144, {}, by_256(4, 0, 32), 0, unpack_q4_k},
    {13, "Q5_K", 176, {}, by_256(5, 0, 32), 0, unpack_q5_k},
    {14, "Q6_K", 210, {}, by_256(6, 32, 16), 208, unpack_q6_k},
    {20, "IQ4_NL", 18, {}, looked_up(by_32(4, 0), iq4_values), 0, unpack_nibbles<2>},
    {23, "IQ4_XS", 136, {}, looked_up(by_256(4, 0, 32), iq4_values), 0, unpack_iq4_xs},
    {39,
     "MXFP4",
     17,
     {},
     looked_up(by_32(4, 0, ScaleType::power_of_two), fp4_values),
     0,
     unpack_nibbles<1>},
});

constexpr auto unsupported_types =
    std::to_array<std::pair<std::uint32_t, std::string_view>>({{9, "Q8_1"},
                                                               {15, "Q8_K"},
                                                               {16, "IQ2_XXS"},
                                                               {17, "IQ2_XS"},
                                                               {18, "IQ3_XXS"},
                                                               {19, "IQ1_S"},
                                                               {21, "IQ3_S"},
                                                               {22, "IQ2_S"},
                                                               {24, "I8"},
                                                               {25, "I16"},
                                                               {26, "I32"},
                                                               {27, "I64"},
                                                               {28, "F64"},
                                                               {29, "IQ1_M"},
                                                               {34, "TQ1_0"},
                                                               {35, "TQ2_0"},
                                                               {40, "NVFP4"},
                                                               {41, "Q1_0"}});

float half_at(const std::byte* place) {
  std::uint16_t half = 0;
  std::memcpy(&half, place, sizeof half);
  return from_f16(half);
}

float read_scale(const BlockType& type, const std::byte* block) {
  if (type.codec.scale_type == ScaleType::f16) return half_at(block + type.scale_at);
  // The bias is 127, and the table's values are doubled.
  const auto exponent = static_cast<int>(block[type.scale_at]);
  return exponent == 255 ? std::nanf("") : std::ldexp(1.0F, exponent - 128);
}

/// The K types subtract what they store, as a codec does. The older ones add it.
float read_minimum(const BlockType& type, const std::byte* block) {
  if (!type.codec.has_minimums) return 0;
  const float stored = half_at(block + type.scale_at + 2);
  return type.codec.sub_scale_type == SubScaleType::none ? -stored : stored;
}

}  // namespace

Block BlockType::unpack(const std::byte* block) const {
  Block unpacked{.scale = read_scale(*this, block), .minimum = read_minimum(*this, block)};
  unpack_codes(reinterpret_cast<const std::uint8_t*>(block), unpacked);
  return unpacked;
}

bool BlockType::has_finite_scales(const std::byte* block) const {
  return std::isfinite(read_scale(*this, block)) && std::isfinite(read_minimum(*this, block));
}

const BlockType* find_block_type(std::uint32_t id) {
  const auto* found = std::ranges::find(block_types, id, &BlockType::id);
  return found == block_types.end() ? nullptr : found;
}

std::string describe_unsupported_type(std::uint32_t id) {
  std::string name = fmt::format("number {}", id);
  for (const auto& [known_id, known_name] : unsupported_types) {
    if (known_id == id) name = known_name;
  }
  std::vector<std::string_view> supported;
  supported.reserve(block_types.size());
  for (const BlockType& type : block_types) supported.push_back(type.name);
  return fmt::format("{}, but the supported types are {}", name, fmt::join(supported, ", "));
}

}  // namespace troupe::gguf
