// The stat logger that sums up a busy engine in one line every ten seconds.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "metrics/stat_logger.hpp"

namespace troupe {

class ConsoleLogger final : public StatLogger {
 public:
  static constexpr std::chrono::seconds line_interval{10};
  /// A shorter pause is not rest, or a client with one request at a time would get a line for each.
  static constexpr std::chrono::seconds rest_after{1};

  ConsoleLogger(std::function<TimePoint()> clock, std::function<void(const std::string&)> print);

  void on_step(const StepStats& stats) override;
  void on_request(const RequestRecord& record) override;
  void on_rejection(RejectReason reason) override;
  void flush() override;

 private:
  /// What has happened since the last line.
  struct Period {
    TimePoint start;
    std::int64_t prompt_tokens = 0;
    std::int64_t output_tokens = 0;
    std::int64_t recomputed_tokens = 0;
    std::int64_t preemptions = 0;
    std::int64_t prefix_query_tokens = 0;
    std::int64_t prefix_hit_tokens = 0;
    std::int64_t refusals = 0;  ///< For load.
    WorkTokens work;
    Breakdown time;                               ///< Of the choices of the requests that ended.
    std::map<std::string, Duration> device_time;  ///< By tenant.
  };

  std::string summary(TimePoint end) const;
  std::string accounts(TimePoint end) const;

  std::function<TimePoint()> clock_;
  std::function<void(const std::string&)> print_;
  std::optional<Period> period_;  ///< Unset at rest.
  std::map<int, Gauges> replicas_;
  Gauges gauges_;  ///< Summed over the replicas.
  TimePoint last_change_;
};

}  // namespace troupe
