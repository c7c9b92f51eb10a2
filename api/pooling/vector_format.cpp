#include "api/pooling/vector_format.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include <boost/json/value.hpp>
#include <openssl/evp.h>

namespace troupe::pooling {
namespace {

std::uint32_t bits_of(float value, const NumberType& type) {
  if (type.num_bytes == sizeof value) return std::bit_cast<std::uint32_t>(value);
  const int sign_bit = 8 * type.num_bytes - 1;
  const int least_exponent = 2 - (1 << (sign_bit - type.fraction_bits - 1));
  const int exponent = std::max(std::ilogb(value), least_exponent);
  // A normal number's leading 1 is among these steps, and so adds the last 1 to its exponent.
  const auto steps = std::lrint(std::ldexp(std::abs(value), type.fraction_bits - exponent));
  const auto bits =
      static_cast<std::uint32_t>(((exponent - least_exponent) << type.fraction_bits) + steps);
  return std::min(bits, type.greatest) | (std::signbit(value) ? 1U << sign_bit : 0);
}

}  // namespace

std::string to_bytes(std::span<const float> values, const VectorFormat& format) {
  const int size = format.type.num_bytes;
  const bool is_big_endian = format.is_big_endian();
  std::string bytes;
  bytes.reserve(values.size() * size);
  for (const float value : values) {
    const std::uint32_t bits = bits_of(value, format.type);
    for (int place = 0; place < size; ++place)
      bytes += static_cast<char>(bits >> (8 * (is_big_endian ? size - 1 - place : place)));
  }
  return bytes;
}

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');  // The string's own end takes the last zero.
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                  reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return text;
}

double shortest(float value) {
  std::array<char, 32> digits{};
  double number = value;
  std::from_chars(digits.begin(), std::to_chars(digits.begin(), digits.end(), value).ptr, number);
  return number;
}

boost::json::array to_numbers(std::span<const float> values) {
  boost::json::array numbers;
  numbers.reserve(values.size());
  for (const float value : values) numbers.emplace_back(shortest(value));
  return numbers;
}

}  // namespace troupe::pooling
