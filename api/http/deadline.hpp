// A time limit that can be moved or lifted at any moment.
#pragma once

#include <chrono>
#include <utility>

#include <boost/asio/steady_timer.hpp>

#include "core/time.hpp"

namespace troupe {

/// For its executor's thread.
class Deadline {
 public:
  explicit Deadline(const boost::asio::any_io_executor& executor) : timer_(executor) {}

  /// Replaces the limit before it. `on_expiry` must keep this object alive.
  template <class Handler>
  void set(Duration timeout, Handler on_expiry) {
    timer_.expires_after(timeout);
    timer_.async_wait([this, on_expiry = std::move(on_expiry)](boost::system::error_code error) {
      // A timer that had already fired cannot be cancelled, so look at its time too.
      if (!error && timer_.expiry() <= std::chrono::steady_clock::now()) on_expiry();
    });
  }

  void lift() { timer_.expires_at(TimePoint::max()); }

 private:
  boost::asio::steady_timer timer_;
};

}  // namespace troupe
