// Shows how a download is going: as one changing line on a terminal, and as log lines elsewhere.
#pragma once

#include <cstdint>
#include <string>

#include "core/time.hpp"

namespace troupe {

/// Such as "269.1 MB".
std::string format_bytes(std::int64_t bytes);

class DownloadProgress {
 public:
  DownloadProgress(std::string name, std::int64_t done_bytes, std::int64_t total_bytes);
  DownloadProgress(const DownloadProgress&) = delete;
  DownloadProgress& operator=(const DownloadProgress&) = delete;
  ~DownloadProgress();

  void update(std::int64_t done_bytes);

 private:
  std::string name_;
  std::int64_t total_bytes_;
  bool on_terminal_;
  std::int64_t shown_bytes_;
  TimePoint shown_at_;
};

}  // namespace troupe
