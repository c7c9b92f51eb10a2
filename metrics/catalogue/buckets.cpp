#include "metrics/catalogue/buckets.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <initializer_list>

#include <boost/json/value.hpp>
#include <fmt/format.h>

#include "core/error.hpp"
#include "core/support/json.hpp"

namespace troupe {
namespace {

/// The multiples in each decade from `first_decade` on, up to `limit`.
std::vector<double> decades(std::initializer_list<int> tenths, double first_decade, double limit) {
  std::vector<double> bounds;
  // Whole numbers and one division, so that each bound is the double nearest to its decimal.
  const double divisor = 10 / first_decade;
  for (std::int64_t scale = 1;; scale *= 10) {
    for (const int multiple : tenths) {
      const double bound = static_cast<double>(multiple * scale) / divisor;
      if (bound > limit) return bounds;
      bounds.push_back(bound);
    }
  }
}

using NamedBuckets = std::pair<std::string_view, Buckets>;

/// The names are vLLM's.
constexpr std::array<NamedBuckets, 8> replaceable{
    {{"request_latency", Buckets::latency},
     {"time_to_first_token", Buckets::first_token},
     {"inter_token_latency", Buckets::token_gap},
     {"iteration_tokens", Buckets::step_tokens},
     {"request_params_n", Buckets::samples},
     {"request_num_preemptions", Buckets::preemptions},
     {"request_tokens", Buckets::tokens},
     {"kv_cache_residency", Buckets::residency}}};

[[noreturn]] void refuse_buckets(const std::string& cause) {
  throw SetupError("--custom-histogram-buckets " + cause);
}

Buckets buckets_named(std::string_view name) {
  std::vector<std::string_view> names;
  for (const auto& [known, buckets] : replaceable) {
    if (known == name) return buckets;
    names.push_back(known);
  }
  refuse_buckets(
      fmt::format("has the key {}, which is none of {}", quote(name), fmt::join(names, ", ")));
}

std::vector<double> read_bounds(std::string_view name, const boost::json::value& list) {
  if (!list.is_array() || list.get_array().empty())
    refuse_buckets(fmt::format("needs a list of at least one bound for {}", name));
  std::vector<double> bounds;
  for (const boost::json::value& entry : list.get_array()) {
    const double bound = entry.is_number() ? entry.to_number<double>() : 0;
    if (!std::isfinite(bound) || bound <= 0) {
      refuse_buckets(
          fmt::format("needs finite numbers above 0 for {}, got {}", name, to_json_text(entry)));
    }
    if (!bounds.empty() && bound <= bounds.back()) {
      refuse_buckets(
          fmt::format("needs rising bounds for {}, but {} follows {}", name, bound, bounds.back()));
    }
    bounds.push_back(bound);
  }
  return bounds;
}

}  // namespace

std::vector<double> bucket_bounds(Buckets buckets, int max_model_len) {
  switch (buckets) {
    case Buckets::none:
      break;
    case Buckets::first_token:
      return {0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75,
              1,     2.5,   5,    7.5,  10,   20,   40,   80,  160,  640, 2560};
    case Buckets::token_gap:
      return {0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5,
              0.75, 1,     2.5,  5,     7.5, 10,   20,  40,  80};
    case Buckets::latency:
      return {0.3, 0.5, 0.8, 1,  1.5, 2,   2.5, 5,   10,   15,  20,
              30,  40,  50,  60, 120, 240, 480, 960, 1920, 7680};
    case Buckets::tokens:
      return decades({10, 20, 50}, 1, max_model_len);
    case Buckets::request_tokens:  // The sum over many choices can pass the context.
      return decades({10, 20, 50}, 1, 1e6);
    case Buckets::samples:
      return {1, 2, 5, 10, 20};
    case Buckets::preemptions:
      return {1, 2, 3, 4, 5, 10, 20};
    case Buckets::step_tokens:
      return {1, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384};
    case Buckets::fine_seconds:
      return decades({10, 15, 20, 30, 50, 70}, 0.001, 1000);
    case Buckets::residency:
      return {0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5,  1,   2,
              5,     10,    20,    30,   60,   120,  300, 600, 1200, 1800};
    case Buckets::http_coarse:
      return {0.1, 0.5, 1};
    case Buckets::http_fine:
      return {0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1,  1.5, 2,
              2.5,  3,     3.5,  4,     4.5, 5,    7.5, 10,   30, 60};
  }
  return {};
}

CustomBuckets parse_custom_buckets(std::string_view text) {
  if (text.empty()) return {};
  boost::json::value parsed;
  try {
    parsed = parse_json(text);
  } catch (const JsonError& error) {
    refuse_buckets(std::string("is not valid JSON: ") + error.what());
  }
  if (!parsed.is_object())
    refuse_buckets(R"(must be a JSON object, such as {"request_latency": [0.5, 2, 10]})");
  CustomBuckets custom;
  for (const auto& member : parsed.get_object()) {
    const Buckets buckets = buckets_named(member.key());
    custom[buckets] = read_bounds(member.key(), member.value());
  }
  return custom;
}

}  // namespace troupe
