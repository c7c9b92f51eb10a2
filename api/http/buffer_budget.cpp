#include "api/http/buffer_budget.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace troupe {
namespace {

std::int64_t if_large(std::int64_t num_bytes) {
  return num_bytes > BufferShare::small_bytes ? num_bytes : 0;
}

}  // namespace

std::vector<BufferShare*> BufferBudget::largest_first() const {
  std::vector<BufferShare*> shares(large_shares_.begin(), large_shares_.end());
  std::ranges::sort(shares, std::greater(), &BufferShare::rank);
  return shares;
}

void BufferBudget::trim() {
  while (large_bytes_ > limit_bytes_)
    (*std::ranges::max_element(large_shares_, {}, &BufferShare::rank))->evict();
}

bool BufferBudget::make_room_for(const BufferShare& newcomer) {
  std::int64_t excess_bytes = used_bytes_ + lingering_bytes_ - limit_bytes_;
  if (excess_bytes <= 0) return true;
  std::vector<BufferShare*> victims;
  for (BufferShare* share : largest_first()) {
    if (excess_bytes <= 0) break;
    if (share->output_bytes() <= newcomer.size_bytes_) continue;
    victims.push_back(share);
    excess_bytes -= share->size_bytes_;
  }
  if (excess_bytes > 0) return false;
  for (BufferShare* share : victims) share->evict();
  return true;
}

BufferShare::~BufferShare() {
  const std::lock_guard lock(budget_.mutex_);
  resize(0, 0);
  budget_.lingering_bytes_ -= lingering_bytes_;
}

std::int64_t BufferShare::size_bytes() const {
  const std::lock_guard lock(budget_.mutex_);
  return size_bytes_;
}

std::optional<RequestError> BufferShare::eviction() const {
  const std::lock_guard lock(budget_.mutex_);
  return eviction_;
}

void BufferShare::claim(std::int64_t num_bytes, std::string_view what) {
  const std::lock_guard lock(budget_.mutex_);
  require_kept();
  if (num_bytes == 0) return;
  require_room_alone(num_bytes, what);
  resize(asked_bytes_ + num_bytes, unread_bytes_);
  if (size_bytes_ <= small_bytes || budget_.make_room_for(*this)) return;
  resize(asked_bytes_ - num_bytes, unread_bytes_);
  throw RequestError("",
                     fmt::format("requests in flight hold {} bytes, and {} more for {} would pass "
                                 "the limit of {} (--max-buffered-bytes)",
                                 budget_.used_bytes_ + budget_.lingering_bytes_, num_bytes, what,
                                 budget_.limit_bytes_),
                     RejectReason::queue_full);
}

void BufferShare::grow(std::int64_t num_bytes, std::string_view what) {
  const std::lock_guard lock(budget_.mutex_);
  require_kept();
  require_room_alone(num_bytes, what);
  grown_bytes_ += num_bytes;
  resize(asked_bytes_ + num_bytes, unread_bytes_);
  if (holds_output()) budget_.trim();
  require_kept();
}

void BufferShare::set_unread(std::int64_t num_bytes) {
  const std::lock_guard lock(budget_.mutex_);
  if (eviction_) return;
  resize(asked_bytes_, num_bytes);
  if (num_bytes > small_bytes) budget_.trim();
}

void BufferShare::require_kept() const {
  if (eviction_) throw RequestError(*eviction_);
}

void BufferShare::require_room_alone(std::int64_t num_bytes, std::string_view what) const {
  if (num_bytes <= std::max(budget_.limit_bytes_, small_bytes) - asked_bytes_) return;
  throw RequestError("", fmt::format("with {}, the request would hold about {} bytes; the limit "
                                     "is {} (--max-buffered-bytes)",
                                     what, asked_bytes_ + num_bytes, budget_.limit_bytes_));
}

void BufferShare::resize(std::int64_t asked_bytes, std::int64_t unread_bytes) {
  const std::int64_t size = std::max(asked_bytes, unread_bytes);
  if (size > small_bytes) budget_.large_shares_.insert(this);
  if (size <= small_bytes) budget_.large_shares_.erase(this);
  budget_.used_bytes_ += size - size_bytes_;
  budget_.large_bytes_ += if_large(size) - if_large(size_bytes_);
  asked_bytes_ = asked_bytes;
  unread_bytes_ = unread_bytes;
  size_bytes_ = size;
}

void BufferShare::evict() {
  eviction_.emplace("",
                    fmt::format("requests in flight passed the limit of {} (--max-buffered-bytes), "
                                "and this one held the most: {} bytes",
                                budget_.limit_bytes_, size_bytes_),
                    RejectReason::queue_full);
  lingering_bytes_ = asked_bytes_ - grown_bytes_;
  budget_.lingering_bytes_ += lingering_bytes_;
  resize(0, 0);
  on_eviction_();
}

}  // namespace troupe
