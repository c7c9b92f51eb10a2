#include "tools/batch/runner.hpp"

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <utility>
#include <vector>

#include <boost/json/value.hpp>

#include "api/http/exchange.hpp"
#include "core/support/json.hpp"

namespace troupe::batch {
namespace {

using Clock = std::chrono::steady_clock;

/// So many times the requests in flight may wait behind a slow one. A kill loses their work.
constexpr std::size_t window_factor = 16;

struct Job {
  std::string id;
  Line line;
  bool is_retry = false;
  std::string answer;  ///< Empty until it has one.
};

/// Replies on their way from other threads. It outlives a run that has thrown.
class Mailbox {
 public:
  using Replies = std::vector<std::pair<Job*, HttpReply>>;

  void put(Job* job, HttpReply reply) {
    const std::lock_guard lock(mutex_);
    replies_.emplace_back(job, std::move(reply));
    has_replies_.notify_one();
  }

  Replies take(Duration longest_wait) {
    std::unique_lock lock(mutex_);
    has_replies_.wait_for(lock, longest_wait, [this] { return !replies_.empty(); });
    return std::exchange(replies_, {});
  }

 private:
  std::mutex mutex_;
  std::condition_variable has_replies_;
  Replies replies_;
};

class Runner {
 public:
  Runner(Input& input, Output& output, const RunOptions& options)
      : input_(input), output_(output), options_(options) {}

  void run() {
    TimePoint next_progress = Clock::now() + options_.progress_interval;
    while (has_more_ || !jobs_.empty()) {
      while (has_more_ && has_room()) start_next();
      const Duration wait = std::chrono::milliseconds(num_in_flight_ > 0 ? 100 : 0);
      for (auto& [job, reply] : mailbox_->take(wait)) take_reply(*job, reply);
      write_answers();
      if (options_.has_engine_failed())
        throw std::runtime_error("the engine has failed; run the same command again to go on");
      for (; !retries_.empty() && retries_.front().first <= Clock::now(); retries_.pop_front())
        send(*retries_.front().second);
      if (Clock::now() < next_progress) continue;
      next_progress = Clock::now() + options_.progress_interval;
      output_.sync();
      options_.on_progress(num_answered_);
    }
    output_.sync();
  }

 private:
  bool has_room() const {
    return jobs_.empty() ||
           (num_in_flight_ < options_.max_in_flight && held_bytes_ < options_.max_held_bytes &&
            jobs_.size() < window_factor * options_.max_in_flight);
  }

  void start_next() {
    const std::optional<Input::Entry> entry = input_.next();
    has_more_ = entry.has_value();
    if (!entry) return;
    Job& job = jobs_.emplace_back(Job{entry->id, input_.parse(*entry)});
    held_bytes_ += std::ssize(job.line.body);
    if (const std::optional<RequestError>& fault = job.line.fault)
      return answer(job, 400, to_json_text(error_object(400, fault->what(), fault->field())));
    ++num_in_flight_;
    send(job);
  }

  void send(Job& job) {
    options_.send(
        {.method = "POST",
         .path = job.line.url,
         .headers = {{"x-request-id", job.id}},
         .body = job.line.body},
        [mailbox = mailbox_, &job](HttpReply reply) { mailbox->put(&job, std::move(reply)); });
  }

  void take_reply(Job& job, const HttpReply& reply) {
    if (reply.status >= 500 && !std::exchange(job.is_retry, true)) {
      retries_.emplace_back(Clock::now() + options_.retry_delay, &job);
      return;
    }
    --num_in_flight_;
    answer(job, reply.status, reply.body);
  }

  void answer(Job& job, int status, std::string_view reply) {
    job.answer = answer_line(job.id, job.line.custom_id, status, reply);
    held_bytes_ += std::ssize(job.answer) - std::ssize(std::exchange(job.line.body, {}));
    ++num_answered_;
  }

  void write_answers() {
    for (; !jobs_.empty() && !jobs_.front().answer.empty(); jobs_.pop_front()) {
      held_bytes_ -= std::ssize(jobs_.front().answer);
      output_.write(std::move(jobs_.front().answer));
    }
  }

  Input& input_;
  Output& output_;
  const RunOptions& options_;
  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  std::deque<Job> jobs_;                            ///< In order, from the first that is unwritten.
  std::deque<std::pair<TimePoint, Job*>> retries_;  ///< They count as in flight.
  bool has_more_ = true;
  int num_in_flight_ = 0;
  std::int64_t held_bytes_ = 0;
  std::int64_t num_answered_ = 0;
};

}  // namespace

void run(Input& input, Output& output, const RunOptions& options) {
  Runner(input, output, options).run();
}

}  // namespace troupe::batch
