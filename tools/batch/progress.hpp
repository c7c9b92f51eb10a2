// Tells the log how far a batch has come.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <spdlog/fwd.h>

#include "core/time.hpp"
#include "tools/batch/output.hpp"

namespace troupe::batch {

/// It keeps the log's level as it is now, whatever is set later.
class Progress {
 public:
  /// `output` has been resumed. The number of lines is unknown for a pipe.
  Progress(const Output& output, std::optional<std::int64_t> num_lines);

  void start();
  /// `num_answered` counts from `start`, and includes those that wait to be written.
  void report(std::int64_t num_answered) const;
  void finish() const;

 private:
  std::string share_done(std::int64_t num_done) const;

  const Output& output_;
  std::optional<std::int64_t> num_lines_;
  std::int64_t num_resumed_;
  std::shared_ptr<spdlog::logger> log_;
  TimePoint start_;
};

}  // namespace troupe::batch
