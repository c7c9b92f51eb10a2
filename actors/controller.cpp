#include "actors/controller.hpp"

#include <utility>

#include <spdlog/spdlog.h>

#include "actors/guarded_call.hpp"
#include "actors/pipeline.hpp"
#include "core/support/json.hpp"
#include "core/support/utf8.hpp"

namespace troupe {
namespace {

constexpr std::size_t max_waiting_orders = 16;

RequestError shutting_down() {
  return {"", "the engine is shutting down", RejectReason::unavailable};
}

/// Whoever waits for it may leave before it is raised.
struct Flag {
  std::mutex mutex;
  std::condition_variable_any changed;
  bool is_raised = false;

  void raise() {
    const std::lock_guard lock(mutex);
    is_raised = true;
    changed.notify_all();
  }

  void wait(const std::stop_token& stop) {
    std::unique_lock lock(mutex);
    changed.wait(lock, stop, [this] { return is_raised; });
  }
};

}  // namespace

Controller::Controller(Pipeline& pipeline, WeightSource source, std::string fingerprint,
                       std::function<bool()> has_started_choices, std::stop_source stop)
    : pipeline_(pipeline),
      source_(std::move(source)),
      has_started_choices_(std::move(has_started_choices)),
      stop_(std::move(stop)),
      now_{.weights = std::make_shared<const WeightsVersion>(
               WeightsVersion{.fingerprint = std::move(fingerprint)})},
      published_(now_) {}

ControlStatus Controller::status() const {
  const std::lock_guard lock(mutex_);
  return published_;
}

void Controller::pause(PauseMode mode, bool clears_cache, Done done) {
  const auto work = [this, mode, clears_cache] {
    require_able_to_finish(mode);
    refuses_requests_ = mode != PauseMode::keep;
    now_.is_paused = true;
    halt_steps(mode, clears_cache);
    spdlog::info("the engine is paused");
  };
  submit(work, std::move(done));
}

void Controller::resume(Done done) {
  const auto work = [this] {
    if (now_.asleep.any()) throw RequestError("", "the engine is asleep; call /wake_up");
    wake({});
  };
  submit(work, std::move(done));
}

void Controller::sleep(int level, PauseMode mode, Done done) {
  const auto work = [this, level, mode] {
    require_able_to_finish(mode);
    refuses_requests_ = false;
    fall_asleep(level, mode);
  };
  submit(work, std::move(done));
}

void Controller::wake_up(SleepTags tags, Done done) {
  submit([this, tags] { wake(tags); }, std::move(done));
}

void Controller::reload(std::string path, std::optional<std::string> name, Done done) {
  submit([this, path = std::move(path), name = std::move(name)] { replace_weights(path, name); },
         std::move(done));
}

void Controller::rename_weights(std::string name, Done done) {
  const auto work = [this, name = std::move(name)] {
    now_.weights =
        std::make_shared<const WeightsVersion>(WeightsVersion{name, now_.weights->fingerprint});
    pipeline_.set_weights(now_.weights);
  };
  submit(work, std::move(done));
}

void Controller::wind_up() {
  const auto end_pause = [this] {
    if (!has_runners_) return halt_steps(PauseMode::abort, false);
    if (now_.is_paused) resume_steps();
  };
  std::unique_lock lock(mutex_);
  if (std::exchange(is_closed_, true) || !thread_.joinable()) return;
  const std::deque<Job> dropped = std::exchange(jobs_, {Job{end_pause}});
  has_job_.notify_one();
  lock.unlock();
  for (const Job& job : dropped) guarded_call("control", job.done, shutting_down());
}

void Controller::stop() {
  stop_.request_stop();
  std::unique_lock lock(mutex_);
  is_closed_ = true;
  std::thread thread = std::move(thread_);
  lock.unlock();
  if (thread.joinable()) thread.join();
}

void Controller::submit(std::function<void()> work, Done done) {
  std::unique_lock lock(mutex_);
  const bool is_over = is_closed_ || stop_.stop_requested();
  if (!is_over && jobs_.size() < max_waiting_orders) {
    if (!thread_.joinable()) thread_ = std::thread([this] { run(); });
    jobs_.push_back({std::move(work), std::move(done)});
    return has_job_.notify_one();
  }
  lock.unlock();
  const std::string busy = fmt::format("{} orders to the engine are waiting", max_waiting_orders);
  guarded_call("control", done,
               is_over ? shutting_down() : RequestError("", busy, RejectReason::queue_full));
}

void Controller::run() {
  while (true) {
    std::unique_lock lock(mutex_);
    if (!has_job_.wait(lock, stop_.get_token(), [this] { return !jobs_.empty(); })) return;
    const Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    carry_out(job);
  }
}

void Controller::carry_out(const Job& job) {
  std::optional<RequestError> failure;
  try {
    if (stop_.stop_requested()) throw shutting_down();
    job.work();
  } catch (const RequestError& error) {
    failure = error;
  } catch (const SetupError& error) {
    failure = stop_.stop_requested()
                  ? shutting_down()
                  : RequestError("", "the weights were not loaded: " + to_valid_utf8(error.what()));
  } catch (const std::exception& error) {
    failure = RequestError("", "the engine could not do it: " + to_valid_utf8(error.what()),
                           RejectReason::unavailable);
  }
  publish_status();
  if (failure) return guarded_call("control", job.done, *failure);
  guarded_call("control", job.done, now_);
}

void Controller::publish_status() {
  const std::lock_guard lock(mutex_);
  published_ = now_;
}

void Controller::require_able_to_finish(PauseMode mode) const {
  if (mode != PauseMode::wait || !now_.is_paused || !has_started_choices_()) return;
  throw RequestError("mode", fmt::format("requests that were kept cannot finish; call {} first",
                                         now_.asleep.any() ? "/wake_up" : "/resume"));
}

void Controller::halt_steps(PauseMode mode, bool forgets_kv) {
  const auto halted = std::make_shared<Flag>();
  pipeline_.pause({mode, refuses_requests_, forgets_kv, sleep_level_},
                  [halted] { halted->raise(); });
  publish_status();
  halted->wait(stop_.get_token());
  if (stop_.stop_requested()) throw shutting_down();
}

void Controller::resume_steps() {
  now_.is_paused = refuses_requests_ = false;
  now_.asleep = {};
  sleep_level_.reset();
  pipeline_.resume();
}

void Controller::fall_asleep(int level, PauseMode mode) {
  now_.is_paused = true;
  sleep_level_ = std::max(level, sleep_level_.value_or(0));
  if (level > 0) now_.asleep = {.weights = true, .kv_cache = true};
  halt_steps(mode, level > 0);
  if (level == 2 || (level == 1 && !source_.is_in_host_memory)) drop_runners();
  spdlog::info("the engine is asleep, at level {}", level);
}

void Controller::drop_runners() {
  pipeline_.replace_runners({});
  has_runners_ = false;
}

/// Weights are loaded only once they are needed, since a reload may come between two wakings.
void Controller::wake(SleepTags tags) {
  const SleepTags left{now_.asleep.weights && !tags.weights,
                       now_.asleep.kv_cache && !tags.kv_cache};
  if (left.any() || !now_.is_paused) {
    now_.asleep = left;
    return;
  }
  if (!has_runners_) restore_weights();
  resume_steps();
  spdlog::info("the engine has resumed");
}

/// If it fails, the engine is left asleep.
void Controller::restore_weights() {
  LoadedWeights loaded;
  try {
    loaded = source_.load(path_, {}, stop_.get_token());
  } catch (const std::exception&) {
    if (!now_.asleep.any()) fall_asleep(2, PauseMode::keep);
    throw;
  }
  const bool are_same = loaded.fingerprint == now_.weights->fingerprint;
  if (!are_same) spdlog::warn("the checkpoint's files have changed, so these are new weights");
  install(std::move(loaded), are_same ? now_.weights->name : std::to_string(++num_reloads_));
}

void Controller::replace_weights(const std::string& path, const std::optional<std::string>& name) {
  const bool had_runners = has_runners_;
  const std::function<void()> make_room = [this] {
    halt_steps(PauseMode::keep, true);
    drop_runners();
  };
  const std::string source = path.empty() ? path_ : path;
  LoadedWeights loaded;
  try {
    loaded = source_.load(source, had_runners ? make_room : nullptr, stop_.get_token());
  } catch (const std::exception& error) {
    if (had_runners == has_runners_) throw;
    // The checkpoint passed its check, and yet the old weights have gone for nothing.
    spdlog::error("a reload failed, so the old weights are loaded again: {}", error.what());
    restore_weights();
    if (!now_.is_paused) resume_steps();
    throw;
  }
  if (has_runners_) halt_steps(PauseMode::keep, true);
  ++num_reloads_;
  path_ = source;
  now_.asleep.weights = false;
  install(std::move(loaded), name.value_or(std::to_string(num_reloads_)));
  if (!now_.is_paused) resume_steps();
  spdlog::info("the weights are now version {}", quote(now_.weights->name));
}

void Controller::install(LoadedWeights loaded, std::string name) {
  now_.weights = std::make_shared<const WeightsVersion>(
      WeightsVersion{std::move(name), std::move(loaded.fingerprint)});
  pipeline_.replace_runners(std::move(loaded.replicas));
  has_runners_ = true;
  pipeline_.set_weights(now_.weights);
  pipeline_.read_stats([in_use = std::move(loaded.fast_paths)](StatsHub& hub, TimePoint) {
    hub.replace_fast_paths(in_use);
  });
  publish_status();
}

}  // namespace troupe
