// When a request to the hub is tried again, and after how long, as in huggingface_hub.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>

#include "model/hub/hub_http.hpp"

namespace troupe {

struct RetryPolicy {
  int max_retries = 5;
  std::function<void(std::chrono::seconds)> wait;  ///< Unset, the thread sleeps.
};

/// One run of failures.
class Retries {
 public:
  explicit Retries(const RetryPolicy& policy) : policy_(&policy) {}

  /// True, after a wait, if the request for `subject` that got this reply is to be sent again.
  bool wait_after(const HubReply& reply, std::string_view subject);

 private:
  const RetryPolicy* policy_;
  int count_ = 0;
};

/// The network's fault, or else the status.
std::string cause_of(const HubReply& reply);

}  // namespace troupe
