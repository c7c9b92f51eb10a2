// All that happened in a stretch of time, over all replicas. Two neighbours add up to one.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "metrics/history/sketch.hpp"
#include "metrics/stat_logger.hpp"

namespace troupe {

enum class Latency : std::uint8_t { ttft, itl, e2e, queue, step };

inline constexpr std::array latency_names{"ttft", "itl", "e2e", "queue", "step"};

/// Ids can repeat, so it takes the arrival too to tell a request.
struct SlowestRequest {
  std::string id;
  std::string tenant;
  TimePoint arrival;
};

struct LatencySamples {
  Sketch sketch;
  std::optional<SlowestRequest> slowest;  ///< The request of the sketch's maximum.

  LatencySamples& operator+=(const LatencySamples& other);
};

enum class TokenKind : std::uint8_t {
  prompt,
  prefill,
  decode,
  recomputed,
  output,
  delivered_output,
  prefix_queries,
  prefix_hits,
};

constexpr std::string_view name_of(TokenKind kind) {
  constexpr std::array names{"prompt", "prefill",          "decode",         "recomputed",
                             "output", "delivered_output", "prefix_queries", "prefix_hits"};
  return names[static_cast<std::size_t>(kind)];
}

/// The highest that each gauge was.
struct Peaks {
  int requests_in_flight = 0;
  int running = 0;
  int waiting = 0;
  int preempted = 0;
  int waiting_for_slot = 0;
  int waiting_for_kv = 0;
  int waiting_for_intake = 0;
  double kv_usage = 0;
  double kv_cached = 0;
  Duration oldest_wait{};

  static Peaks of(const Gauges& gauges, TimePoint now);
  void raise_to(const Peaks& other);
};

struct TenantTotals {
  std::int64_t requests = 0;
  std::int64_t rejected = 0;
  std::int64_t prompt_tokens = 0;
  std::int64_t output_tokens = 0;
  Bill bill;

  TenantTotals& operator+=(const TenantTotals& other);
};

struct Period {
  TimePoint start;
  TimePoint end;
  Split<TokenKind, std::int64_t, 8> tokens;
  WorkTokens work;
  Split<TimeCause, double, 8> seconds;  ///< Of the choices of the requests that ended.
  Split<FinishReason, std::int64_t, 4> outcomes;
  Split<RejectReason, std::int64_t, 6> rejections;
  std::int64_t within_objectives = 0;
  std::int64_t missed_objectives = 0;
  std::int64_t preemptions = 0;
  Duration busy_time{};
  Peaks peaks;
  std::map<std::string, TenantTotals> tenants;
  std::array<LatencySamples, latency_names.size()> latencies;

  /// Takes in the period that follows it.
  void extend(const Period& next);
};

}  // namespace troupe
