#include "tools/batch/local_client.hpp"

#include <chrono>
#include <memory>
#include <utility>

#include <boost/json/value.hpp>
#include <spdlog/spdlog.h>

#include "api/http/exchange.hpp"
#include "core/support/json.hpp"

namespace troupe::batch {
namespace {

void log_failed_task(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::exception& error) {
    spdlog::error("cannot answer a request: {}", error.what());
  }
}

class LocalResponder final : public Responder {
 public:
  LocalResponder(Lanes& lanes, std::int64_t max_buffered_bytes, LocalClient::OnReply on_reply)
      : queue_(lanes, log_failed_task),
        budget_(max_buffered_bytes),
        on_reply_(std::move(on_reply)) {}
  LocalResponder(const LocalResponder&) = delete;
  LocalResponder& operator=(const LocalResponder&) = delete;
  ~LocalResponder() override {
    if (on_reply_) on_reply_(std::move(no_reply_));
  }

  void send(HttpReply reply) override {
    if (on_reply_) std::exchange(on_reply_, nullptr)(std::move(reply));
  }
  void begin_stream(HttpReply /*head*/) override {}
  void write(std::string /*data*/) override {}
  void end_stream() override {}
  void on_disconnect(OnDisconnect /*callback*/) override {}  // The caller never leaves.
  void post(Lane lane, std::function<void()> task) override { queue_.post(lane, std::move(task)); }
  BufferShare& share() override { return share_; }

 private:
  LaneQueue queue_;
  BufferBudget budget_;
  BufferShare share_{budget_, [] {}};
  LocalClient::OnReply on_reply_;
  HttpReply no_reply_{.status = 500,
                      .body = to_json_text(error_object(500, "the request got no reply"))};
};

}  // namespace

void LocalClient::send(HttpRequest request, OnReply on_reply) {
  request.arrival = std::chrono::steady_clock::now();
  handler_.handle(std::move(request), std::make_shared<LocalResponder>(lanes_, max_buffered_bytes_,
                                                                       std::move(on_reply)));
}

}  // namespace troupe::batch
