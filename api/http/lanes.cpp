#include "api/http/lanes.hpp"

#include <array>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/thread_pool.hpp>

namespace troupe {

namespace asio = boost::asio;

struct Lanes::Threads {
  /// Wakes the threads that wait for room in a lane, once there is some or the lanes have stopped.
  void wake_posters() {
    const std::lock_guard lock(room_mutex);
    room_changed.notify_all();
  }

  std::atomic<bool> has_stopped = false;
  std::mutex room_mutex;
  std::condition_variable room_changed;
  // The pools outlive the context, whose queue holds their strands.
  asio::thread_pool background{4};
  asio::thread_pool large_body{1};
  // No hint that one thread runs it: that thread would then get a private queue, and another's
  // closing of a connection could overtake the end of its reply.
  asio::io_context context;
  asio::executor_work_guard<asio::io_context::executor_type> work{context.get_executor()};
  std::thread server{[this] { context.run(); }};
};

Lanes::Lanes() : threads_(std::make_unique<Threads>()) {}

Lanes::~Lanes() {
  stop();
}

asio::io_context& Lanes::context() {
  return threads_->context;
}

void Lanes::stop() {
  threads_->has_stopped = true;
  threads_->wake_posters();
  threads_->context.stop();
  if (threads_->server.joinable()) threads_->server.join();
  threads_->large_body.join();
  threads_->background.join();
}

struct LaneQueue::State {
  State(Lanes::Threads& threads, OnError on_error)
      : threads(threads),
        on_error(std::move(on_error)),
        background(asio::make_strand(threads.background)) {}

  std::atomic<int>& num_queued(Lane lane) { return counts.at(static_cast<int>(lane)); }

  void wait_for_room(Lane lane) {
    const auto may_go_on = [&] {
      return num_queued(lane) < max_tasks_ahead(lane) || threads.has_stopped;
    };
    if (may_go_on() || threads.context.get_executor().running_in_this_thread()) return;
    std::unique_lock lock(threads.room_mutex);
    threads.room_changed.wait(lock, may_go_on);
  }

  void run(Lane lane, const std::function<void()>& task) {
    if (num_queued(lane)-- == max_tasks_ahead(lane)) threads.wake_posters();
    try {
      if (!threads.has_stopped) task();
    } catch (const std::exception&) {
      asio::post(threads.context,
                 [report = on_error, error = std::current_exception()] { report(error); });
    }
  }

  Lanes::Threads& threads;
  OnError on_error;
  asio::strand<asio::thread_pool::executor_type> background;
  std::array<std::atomic<int>, 3> counts{};
};

LaneQueue::LaneQueue(Lanes& lanes, OnError on_error)
    : state_(std::make_shared<State>(*lanes.threads_, std::move(on_error))) {}

void LaneQueue::post(Lane lane, std::function<void()> task) {
  Lanes::Threads& threads = state_->threads;
  state_->wait_for_room(lane);
  if (threads.has_stopped) return;
  ++state_->num_queued(lane);
  auto run = [state = state_, lane, task = std::move(task)] { state->run(lane, task); };
  if (lane == Lane::background) return asio::post(state_->background, std::move(run));
  if (lane == Lane::server) return asio::post(threads.context, std::move(run));
  asio::post(threads.large_body, std::move(run));
}

}  // namespace troupe
