#include "model/hub/hub_retries.hpp"

#include <algorithm>
#include <array>
#include <thread>

#include <fmt/core.h>
#include <spdlog/spdlog.h>

namespace troupe {
namespace {

bool may_pass(const HubReply& reply) {
  constexpr std::array<long, 6> statuses{408, 429, 500, 502, 503, 504};
  return reply.is_network_fault || std::ranges::count(statuses, reply.status) > 0;
}

}  // namespace

bool Retries::wait_after(const HubReply& reply, std::string_view subject) {
  if (!may_pass(reply) || count_ == policy_->max_retries) return false;
  // The hub rounds its time down to whole seconds.
  const std::chrono::seconds time = reply.retry_after
                                        ? *reply.retry_after + std::chrono::seconds(1)
                                        : std::chrono::seconds(1 << std::min(count_, 3));
  ++count_;
  spdlog::warn("The request for {} failed ({}); retry {} of {} in {} s", subject, cause_of(reply),
               count_, policy_->max_retries, time.count());
  if (policy_->wait) {
    policy_->wait(time);
  } else {
    std::this_thread::sleep_for(time);
  }
  return true;
}

std::string cause_of(const HubReply& reply) {
  return reply.failure.empty() ? fmt::format("HTTP status {}", reply.status) : reply.failure;
}

}  // namespace troupe
