#include "metrics/loggers/logger_thread.hpp"

#include <csignal>
#include <thread>
#include <utility>

#include <spdlog/spdlog.h>

#include "core/support/overloaded.hpp"

namespace troupe {
namespace {

/// Bounds what a logger holds between flushes.
constexpr std::size_t max_batch_bytes = 256 << 10;

/// A write to a closed pipe, or past the limit on file size, then fails and ends nothing.
void block_write_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  sigaddset(&signals, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

template <class Content>
bool holds(const StatRecord& record) {
  return std::holds_alternative<std::shared_ptr<const Content>>(record);
}

void warn_of_loss(const std::string& name, std::string_view cause) {
  spdlog::warn("stat logger {} {}; troupe_stat_logger_dropped_total counts what it loses", name,
               cause);
}

}  // namespace

std::shared_ptr<LoggerThread> LoggerThread::start(LoggerSetup setup) {
  auto self = std::make_shared<LoggerThread>(std::move(setup));
  std::thread([self] { self->run(); }).detach();
  return self;
}

LoggerThread::LoggerThread(LoggerSetup setup) : setup_(std::move(setup)), queue_(setup_.limits) {}

std::int64_t LoggerThread::num_dropped() const {
  const std::lock_guard lock(mutex_);
  return num_dropped_;
}

void LoggerThread::post(const StatRecord& record) {
  if (setup_.requests_only && !holds<RequestRecord>(record) && !holds<EngineInfo>(record)) return;
  std::unique_lock lock(mutex_);
  if (phase_ != Phase::open) return;
  if (queue_.push(record)) {
    if (queue_.is_filling()) changed_.notify_all();
    return;
  }
  ++num_dropped_;
  if (std::exchange(has_overflowed_, true)) return;
  lock.unlock();
  warn_of_loss(name(), "cannot keep up");
}

void LoggerThread::close() {
  const std::lock_guard lock(mutex_);
  if (phase_ == Phase::open) phase_ = Phase::closing;
  changed_.notify_all();
}

void LoggerThread::finish_by(TimePoint deadline) {
  std::unique_lock lock(mutex_);
  if (changed_.wait_until(lock, deadline, [this] { return phase_ != Phase::closing; })) return;
  phase_ = Phase::abandoned;
  const std::int64_t num_left = num_in_hand_ + std::ssize(queue_);
  num_dropped_ += num_left;
  queue_ = RecordQueue(setup_.limits);
  lock.unlock();
  spdlog::warn("stat logger {} did not finish in time, with {} record(s) left", name(), num_left);
  setup_.on_abandoned();
}

void LoggerThread::run() {
  block_write_signals();
  for (bool is_open = true; is_open;) {
    is_open = wait_for_records();
    while (deliver_batch()) continue;
  }
  setup_.logger.reset();  // Its destructor may wait too.
  const std::lock_guard lock(mutex_);
  phase_ = Phase::finished;
  changed_.notify_all();
}

bool LoggerThread::wait_for_records() {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, setup_.wake_interval,
                    [this] { return phase_ != Phase::open || queue_.is_filling(); });
  return phase_ == Phase::open;
}

bool LoggerThread::deliver_batch() {
  std::int64_t num_taken = 0;
  std::size_t bytes = 0;
  while (bytes < max_batch_bytes) {
    const std::optional<StatRecord> record = take();
    if (!record) break;
    bytes += bytes_of(*record);
    if (attempt([&] { deliver(*record); }) && !holds<EngineInfo>(*record)) ++num_taken;
  }
  if (has_started_) flush(num_taken);
  return bytes >= max_batch_bytes;
}

std::optional<StatRecord> LoggerThread::take() {
  const std::lock_guard lock(mutex_);
  if (queue_.empty()) return std::nullopt;
  num_in_hand_ = 1;
  return queue_.pop();
}

void LoggerThread::deliver(const StatRecord& record) {
  has_started_ = true;
  StatLogger& logger = *setup_.logger;
  std::visit(
      Overloaded{
          [&](const std::shared_ptr<const EngineInfo>& info) { logger.on_start(*info); },
          [&](const std::shared_ptr<const StepStats>& stats) { logger.on_step(*stats); },
          [&](const std::shared_ptr<const RequestRecord>& done) { logger.on_request(*done); },
          [&](const std::shared_ptr<const RejectionRecord>& refused) {
            logger.on_rejected_request(*refused);
          }},
      record);
}

void LoggerThread::flush(std::int64_t num_records) {
  {
    const std::lock_guard lock(mutex_);
    if (phase_ == Phase::abandoned) return;
    num_in_hand_ = num_records;
  }
  attempt([this] { setup_.logger->flush(); });
}

bool LoggerThread::attempt(const std::function<void()>& call) {
  try {
    call();
    settle(0, std::nullopt);
    return true;
  } catch (const LostRecords& lost) {
    settle(lost.count(), lost.what());
  } catch (const std::exception& error) {
    settle(num_in_hand_, error.what());
  } catch (...) {
    settle(num_in_hand_, "an exception of unknown type");
  }
  return false;
}

void LoggerThread::settle(std::int64_t num_lost, const std::optional<std::string>& failure) {
  std::unique_lock lock(mutex_);
  if (phase_ == Phase::abandoned) return;  // All that it held is counted already.
  num_in_hand_ = 0;
  num_dropped_ += num_lost;
  if (!failure || std::exchange(has_failed_, true)) return;
  lock.unlock();
  warn_of_loss(name(), "failed: " + *failure);
}

}  // namespace troupe
