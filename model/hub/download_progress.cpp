#include "model/hub/download_progress.hpp"

#include <algorithm>
#include <cstdio>
#include <utility>

#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

namespace troupe {
namespace {

using namespace std::chrono_literals;

/// Leaves the cursor at the start of the line, ready for the next text.
void redraw_line(const std::string& text) {
  std::fputs(fmt::format("\x1b[K{}\r", text).c_str(), stderr);
}

}  // namespace

std::string format_bytes(std::int64_t bytes) {
  const auto count = static_cast<double>(bytes);
  if (count >= 1e9) return fmt::format("{:.2f} GB", count / 1e9);
  if (count >= 1e6) return fmt::format("{:.1f} MB", count / 1e6);
  if (count >= 1e3) return fmt::format("{:.1f} kB", count / 1e3);
  return fmt::format("{} bytes", bytes);
}

DownloadProgress::DownloadProgress(std::string name, std::int64_t done_bytes,
                                   std::int64_t total_bytes)
    : name_(std::move(name)),
      total_bytes_(total_bytes),
      on_terminal_(::isatty(STDERR_FILENO) != 0 && spdlog::should_log(spdlog::level::info)),
      shown_bytes_(done_bytes),
      shown_at_(std::chrono::steady_clock::now()) {}

DownloadProgress::~DownloadProgress() {
  if (on_terminal_) std::fputs("\x1b[K", stderr);
}

void DownloadProgress::update(std::int64_t done_bytes) {
  const TimePoint now = std::chrono::steady_clock::now();
  if (now - shown_at_ < (on_terminal_ ? 250ms : 5000ms)) return;
  const auto gained = static_cast<double>(std::max<std::int64_t>(done_bytes - shown_bytes_, 0));
  const std::string text =
      fmt::format("{}: {}% of {}, {:.1f} MB/s", name_, 100 * done_bytes / total_bytes_,
                  format_bytes(total_bytes_), gained / 1e6 / to_seconds(now - shown_at_));
  if (on_terminal_) {
    redraw_line(text);
  } else {
    spdlog::info("{}", text);
  }
  shown_bytes_ = done_bytes;
  shown_at_ = now;
}

}  // namespace troupe
