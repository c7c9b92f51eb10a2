// Reads from a server's Prometheus text how many drafts it has accepted.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <sstream>
#include <string>

namespace troupe::bench {

/// Over all its engines. Nothing if it has no such counter.
inline std::optional<std::int64_t> accepted_drafts_in(const std::string& metrics) {
  constexpr double max_exact = 0x1p53;
  std::optional<double> total;
  std::istringstream lines(metrics);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("vllm:spec_decode_num_accepted_tokens_total{")) continue;
    const std::size_t end = line.rfind("} ");
    if (end == std::string::npos) continue;
    double count = 0;
    std::from_chars(line.data() + end + 2, line.data() + line.size(), count);
    total = total.value_or(0) + count;
  }
  if (total >= 0 && total <= max_exact) return static_cast<std::int64_t>(*total);
  return std::nullopt;
}

}  // namespace troupe::bench
