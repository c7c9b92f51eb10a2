#include "core/support/percent_decode.hpp"

#include <charconv>

namespace troupe {

std::string percent_decode(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    auto byte = static_cast<unsigned char>(text.front());
    unsigned char escaped = 0;
    const bool is_escape =
        byte == '%' && text.size() >= 3 &&
        std::from_chars(text.data() + 1, text.data() + 3, escaped, 16).ptr == text.data() + 3;
    decoded += static_cast<char>(is_escape ? escaped : byte);
    text.remove_prefix(is_escape ? 3 : 1);
  }
  return decoded;
}

}  // namespace troupe
