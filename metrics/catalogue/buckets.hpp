// The bounds of the histograms' buckets.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

namespace troupe {

enum class Buckets : std::uint8_t {
  none,
  first_token,
  token_gap,
  latency,
  tokens,
  request_tokens,
  samples,
  preemptions,
  step_tokens,
  fine_seconds,
  residency,
  http_coarse,
  http_fine,
};

/// The finite upper bounds, ascending.
std::vector<double> bucket_bounds(Buckets buckets, int max_model_len);

/// Bounds that take the place of the usual ones.
using CustomBuckets = std::map<Buckets, std::vector<double>>;

/// Reads --custom-histogram-buckets, which may be empty. Throws SetupError.
CustomBuckets parse_custom_buckets(std::string_view text);

}  // namespace troupe
