// The server's threads, and the queues that carry a request's work to them.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming): the name is Asio's.
}

namespace troupe {

/// Where work for a reply runs.
enum class Lane : std::uint8_t {
  server,      ///< The thread that serves every connection.
  background,  ///< A few more threads, for work long enough to hold up the others.
  large_body,  ///< One more, since a body takes up to forty times its size while it is parsed.
};

/// The lane that writes a reply of this size. The server's gets a few milliseconds' worth.
constexpr Lane lane_for(std::int64_t num_bytes) {
  return num_bytes <= 128 << 10 ? Lane::server : Lane::background;
}

/// The tasks for one request that a lane queues. A stream has one for each step. In the background
/// a single one may take a second, which should not hold up the engine.
constexpr int max_tasks_ahead(Lane lane) {
  return lane == Lane::server ? 64 : 512;
}

/// The threads of every lane, which run from when it is made.
class Lanes {
 public:
  Lanes();
  Lanes(const Lanes&) = delete;
  Lanes& operator=(const Lanes&) = delete;
  ~Lanes();

  /// What the server's thread runs.
  boost::asio::io_context& context();

  /// Waits for the tasks that have begun. The rest are dropped, as are any posted later.
  void stop();

 private:
  friend class LaneQueue;
  struct Threads;
  std::unique_ptr<Threads> threads_;
};

/// One request's way into the lanes. Its tasks still run after it has gone.
class LaneQueue {
 public:
  /// Gets what a task threw, on the server's thread.
  using OnError = std::function<void(const std::exception_ptr&)>;

  LaneQueue(Lanes& lanes, OnError on_error);

  /// A lane runs the tasks in order. A thread that is `max_tasks_ahead` ahead of the lane waits
  /// here, which holds the engine to its pace. The server's thread never waits.
  void post(Lane lane, std::function<void()> task);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace troupe
