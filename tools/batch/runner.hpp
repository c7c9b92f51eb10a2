// Keeps a batch's requests in flight, and writes their answers in order.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>

#include "api/http/http.hpp"
#include "tools/batch/input.hpp"
#include "tools/batch/output.hpp"

namespace troupe::batch {

struct RunOptions {
  int max_in_flight = 1;
  std::int64_t max_held_bytes = 0;  ///< Of requests and answers, beyond which no more are sent.
  /// It is time enough for an engine that is failing to say so.
  Duration retry_delay = std::chrono::seconds(2);
  Duration progress_interval = std::chrono::seconds(5);

  /// It is to call back once, on any thread.
  std::function<void(HttpRequest, std::function<void(HttpReply)>)> send;
  std::function<bool()> has_engine_failed;
  /// Told how many have been answered in this run.
  std::function<void(std::int64_t)> on_progress;
};

/// Answers the rest of `input`. A status of 500 or more is tried once more. Throws
/// std::runtime_error if a file or the engine fails, and `output` can then be resumed.
void run(Input& input, Output& output, const RunOptions& options);

}  // namespace troupe::batch
