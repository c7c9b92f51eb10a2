// What the ids of requests, tool calls, traces and spans are made from.
#pragma once

#include <cstddef>
#include <random>
#include <string>

namespace troupe {

/// Unique, but no secret. Any thread may call it.
inline std::string random_bytes(std::size_t count) {
  thread_local std::mt19937_64 generator = [] {
    std::random_device entropy;
    std::seed_seq seeds{entropy(), entropy(), entropy(), entropy()};
    return std::mt19937_64(seeds);
  }();
  std::string bytes(count, '\0');
  for (char& byte : bytes) byte = static_cast<char>(generator());
  return bytes;
}

}  // namespace troupe
