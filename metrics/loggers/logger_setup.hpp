// A stat logger, with what the engine must know to run it.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include "metrics/loggers/record_queue.hpp"
#include "metrics/loggers/trace_sampler.hpp"
#include "metrics/stat_logger.hpp"

namespace troupe {

struct LoggerSetup {
  std::string name;  ///< Its label in the count of dropped records.
  std::shared_ptr<StatLogger> logger;
  bool requests_only = false;  ///< It has no use for steps and rejections, so it cannot lose one.
  QueueLimits limits;
  /// Waking for every step would take a core from the compute threads thousands of times a second.
  std::chrono::milliseconds wake_interval{250};

  /// These two are called from other threads than the logger's, and must not wait.
  std::function<void()> on_reopen = [] {};
  std::function<void()> on_abandoned = [] {};  ///< It was still busy at the end of a shutdown.

  std::optional<TraceSampler> sampler;  ///< Set if it exports spans: whose it does.
};

/// A failure in a logger that knows how many records it cost.
class LostRecords : public std::runtime_error {
 public:
  LostRecords(std::int64_t count, const std::string& cause)
      : std::runtime_error(cause), count_(count) {}

  std::int64_t count() const { return count_; }

 private:
  std::int64_t count_;
};

}  // namespace troupe
