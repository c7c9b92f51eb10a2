#include "api/http/outbox.hpp"

#include <utility>

namespace troupe {
namespace {

/// A larger buffer is freed once written, since no limit counts an empty one.
constexpr std::size_t max_kept_bytes = 64 << 10;

}  // namespace

std::string_view Outbox::begin_write(TimePoint now) {
  if (!pending_.empty() && !pending_since_) pending_since_ = now;
  if (writing_.empty() && !pending_.empty()) {
    writing_.swap(pending_);
    writing_since_ = *std::exchange(pending_since_, std::nullopt);
  }
  if (writing_.empty() || std::exchange(is_with_socket_, true)) return {};
  last_write_ = now;
  return std::string_view(writing_).substr(num_written_);
}

void Outbox::end_write(std::size_t num_written) {
  is_with_socket_ = false;
  num_written_ += num_written;
  if (num_written_ < writing_.size()) return;
  num_written_ = 0;
  writing_.clear();
  if (writing_.capacity() > max_kept_bytes) writing_.shrink_to_fit();
}

void Outbox::end_reply() {
  if (!is_empty()) return;  // A closed socket may not have let go of its bytes yet.
  writing_.shrink_to_fit();
  pending_.shrink_to_fit();
}

/// A burst can pass the limit faster than any client reads, so one that is reading gets leeway.
bool Outbox::is_left_unread(std::uint64_t limit_bytes, TimePoint now) const {
  if (pending_.size() <= limit_bytes) return false;
  return pending_.size() / 8 > limit_bytes || now - last_write_ > tolerated_lag;
}

}  // namespace troupe
