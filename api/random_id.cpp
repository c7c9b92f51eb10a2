#include "api/random_id.hpp"

#include <cstdint>
#include <random>
#include <string_view>

namespace troupe {
namespace {

std::string random_text(std::string_view alphabet, std::size_t length) {
  thread_local std::mt19937_64 bits{(std::uint64_t{std::random_device{}()} << 32U) |
                                    std::random_device{}()};
  std::string text(length, ' ');
  for (char& character : text) character = alphabet[bits() % alphabet.size()];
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
