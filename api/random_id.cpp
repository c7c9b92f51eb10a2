#include "api/random_id.hpp"

#include <string_view>

#include "metrics/random_bytes.hpp"

namespace troupe {
namespace {

std::string random_text(std::string_view alphabet, std::size_t length) {
  std::string text = random_bytes(length);
  for (char& byte : text) byte = alphabet[static_cast<unsigned char>(byte) % alphabet.size()];
  return text;
}

}  // namespace

std::string random_request_id() {
  return random_text("0123456789abcdef", 32);
}

std::string random_call_id() {
  return random_text("0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", 9);
}

}  // namespace troupe
