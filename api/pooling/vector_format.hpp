// The forms in which a reply can hold a vector.
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include <boost/json/fwd.hpp>

namespace troupe::pooling {

/// A binary floating-point type.
struct NumberType {
  std::string_view name = "float32";
  int num_bytes = 4;
  int fraction_bits = 23;
  std::uint32_t greatest = 0x7F7FFFFF;  ///< The bits of the greatest finite number.
};

struct VectorFormat {
  /// The last two make the body itself binary, with and without a header that describes it.
  enum class Encoding : std::uint8_t { numbers, base64, bytes, bytes_only };

  Encoding encoding = Encoding::numbers;
  NumberType type;
  std::string_view endianness = "native";

  bool is_binary() const { return encoding == Encoding::bytes || encoding == Encoding::bytes_only; }
  bool is_big_endian() const {
    return endianness == "native" ? std::endian::native == std::endian::big : endianness == "big";
  }
};

/// Rounds to the nearest even, and takes the greatest finite number for any beyond it.
std::string to_bytes(std::span<const float> values, const VectorFormat& format);
std::string to_base64(std::string_view bytes);

/// The double that is written with the fewest digits which still read back as `value`.
double shortest(float value);
boost::json::array to_numbers(std::span<const float> values);

}  // namespace troupe::pooling
