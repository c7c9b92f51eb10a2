#include "api/routes/measured_reply.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>

namespace troupe {
namespace {

/// Polls would swamp the histogram that has no labels. vLLM leaves out the first six.
constexpr std::array<std::string_view, 13> watching_routes{
    "/metrics",     "/health",        "/load",         "/ping",    "/version",
    "/server_info", "/live",          "/metrics.json", "/history", "/timeline",
    "/requests",    "/requests/{id}", "/dashboard"};

/// Counts one reply, once.
class Stopwatch {
 public:
  Stopwatch(HttpReplyMeasure reply, TimePoint start, ReplyCounter& counter)
      : reply_(std::move(reply)), start_(start), counter_(counter) {}

  void stop(std::size_t reply_bytes = 0) {
    if (is_stopped_.exchange(true)) return;
    reply_.duration = std::chrono::steady_clock::now() - start_;
    reply_.reply_bytes = static_cast<std::int64_t>(reply_bytes);
    counter_.count(std::move(reply_));
  }

 private:
  HttpReplyMeasure reply_;
  TimePoint start_;
  ReplyCounter& counter_;
  std::atomic<bool> is_stopped_ = false;
};

class MeasuredResponder final : public Responder {
 public:
  MeasuredResponder(std::shared_ptr<Responder> inner, std::shared_ptr<Stopwatch> watch)
      : inner_(std::move(inner)), watch_(std::move(watch)) {}

  // Each counts first, so that a client that has its reply finds it in the next scrape.
  void send(HttpReply reply) override {
    watch_->stop(reply.body.size());
    inner_->send(std::move(reply));
  }
  void end_stream() override {
    watch_->stop();
    inner_->end_stream();
  }
  void on_disconnect(OnDisconnect callback) override {
    inner_->on_disconnect(
        [watch = watch_, callback = std::move(callback)](const std::string& cause) {
          watch->stop();
          callback(cause);
        });
  }

  void begin_stream(HttpReply head) override { inner_->begin_stream(std::move(head)); }
  void write(std::string data) override { inner_->write(std::move(data)); }
  void post(Lane lane, std::function<void()> task) override { inner_->post(lane, std::move(task)); }
  BufferShare& share() override { return inner_->share(); }

 private:
  std::shared_ptr<Responder> inner_;
  std::shared_ptr<Stopwatch> watch_;
};

}  // namespace

std::shared_ptr<Responder> measure_reply(std::shared_ptr<Responder> responder,
                                         const HttpRequest& request, std::string_view method,
                                         std::string_view handler, ReplyCounter& counter) {
  if (std::ranges::count(watching_routes, handler) > 0) return responder;
  HttpReplyMeasure reply{std::string(method), std::string(handler)};
  const std::string_view length = request.header("content-length");
  std::from_chars(length.data(), length.data() + length.size(), reply.request_bytes);
  reply.request_bytes = std::max<std::int64_t>(reply.request_bytes, 0);
  // One that is refused before its last byte has no arrival.
  const TimePoint start =
      request.arrival == TimePoint{} ? std::chrono::steady_clock::now() : request.arrival;
  return std::make_shared<MeasuredResponder>(
      std::move(responder), std::make_shared<Stopwatch>(std::move(reply), start, counter));
}

}  // namespace troupe
