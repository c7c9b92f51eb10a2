#include "tools/batch/progress.hpp"

#include <chrono>

#include <spdlog/spdlog.h>

namespace troupe::batch {

Progress::Progress(const Output& output, std::optional<std::int64_t> num_lines)
    : output_(output),
      num_lines_(num_lines),
      num_resumed_(output.num_answers()),
      log_(spdlog::default_logger()->clone("batch")) {
  if (num_resumed_ > 0) log_->info("keeping {} answer(s) of an earlier run", num_resumed_);
}

void Progress::start() {
  start_ = std::chrono::steady_clock::now();
}

void Progress::report(std::int64_t num_answered) const {
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start_;
  const double rate = static_cast<double>(num_answered) / time.count();
  const std::int64_t num_done = num_resumed_ + num_answered;
  std::string left;
  if (num_lines_ && num_answered > 0) {
    const auto seconds =
        static_cast<std::int64_t>(static_cast<double>(*num_lines_ - num_done) / rate);
    left =
        fmt::format(", about {}:{:02}:{:02} left", seconds / 3600, seconds / 60 % 60, seconds % 60);
  }
  log_->info("answered {}, {:.1f} a second{}", share_done(num_done), rate, left);
}

void Progress::finish() const {
  log_->log(output_.num_errors() > 0 ? spdlog::level::warn : spdlog::level::info,
            "done: answered {}, {} with an error", share_done(output_.num_answers()),
            output_.num_errors());
}

std::string Progress::share_done(std::int64_t num_done) const {
  return num_lines_ ? fmt::format("{} of {}", num_done, *num_lines_) : std::to_string(num_done);
}

}  // namespace troupe::batch
