// Pauses an engine, puts it to sleep and changes its weights, one order at a time.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <variant>

#include "actors/pause_order.hpp"
#include "actors/weight_source.hpp"
#include "core/error.hpp"
#include "core/report.hpp"

namespace troupe {

class Pipeline;

/// What a sleep of level 1 or 2 gives up, and a waking may name.
struct SleepTags {
  bool weights = false;
  bool kv_cache = false;

  bool any() const { return weights || kv_cache; }
};

struct ControlStatus {
  bool is_paused = false;  ///< A sleep is a pause too.
  SleepTags asleep;
  std::shared_ptr<const WeightsVersion> weights;  ///< Never null.
};

/// Any thread may call it, and only `stop` waits. Orders are carried out on a thread of its own,
/// since loading takes long.
class Controller {
 public:
  /// Called once: on the controller's thread, or at once if the order is refused.
  using Done = std::function<void(const std::variant<ControlStatus, RequestError>&)>;

  /// A stop on `stop` ends all waiting and loading.
  Controller(Pipeline& pipeline, WeightSource source, std::string fingerprint,
             std::function<bool()> has_started_choices, std::stop_source stop);
  Controller(const Controller&) = delete;
  Controller& operator=(const Controller&) = delete;
  ~Controller() { stop(); }

  ControlStatus status() const;

  /// New requests are refused until `resume`, unless the mode is `keep`.
  void pause(PauseMode mode, bool clears_cache, Done done);
  void resume(Done done);
  /// Level 0 only pauses, 1 gives up the KV cache and a GPU's memory, and 2 all of the weights.
  void sleep(int level, PauseMode mode, Done done);
  /// Resumes once nothing is left asleep.
  void wake_up(SleepTags tags, Done done);
  /// Choices in flight go on with the new weights. Without a name, reloads are numbered from 1.
  void reload(std::string path, std::optional<std::string> name, Done done);
  void rename_weights(std::string name, Done done);

  /// For a drain: takes no more orders, and then ends any pause. Without weights, it aborts.
  void wind_up();
  /// Cuts short the order in hand, and waits for the thread.
  void stop();

 private:
  struct Job {
    std::function<void()> work;
    Done done;
  };

  void submit(std::function<void()> work, Done done);
  void run();
  void carry_out(const Job& job);
  void publish_status();

  // These run on the controller's thread.
  void require_able_to_finish(PauseMode mode) const;
  void halt_steps(PauseMode mode, bool forgets_kv);
  void resume_steps();
  void fall_asleep(int level, PauseMode mode);
  void drop_runners();
  void wake(SleepTags tags);
  void restore_weights();
  void replace_weights(const std::string& path, const std::optional<std::string>& name);
  void install(LoadedWeights loaded, std::string name);

  Pipeline& pipeline_;
  WeightSource source_;
  std::function<bool()> has_started_choices_;
  std::stop_source stop_;

  // The thread's own.
  ControlStatus now_;
  std::optional<int> sleep_level_;
  bool refuses_requests_ = false;
  bool has_runners_ = true;
  std::string path_;  ///< Of the weights that serve. Empty for those of the start.
  int num_reloads_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable_any has_job_;
  ControlStatus published_;
  std::deque<Job> jobs_;
  bool is_closed_ = false;
  std::thread thread_;  ///< Started by the first order.
};

}  // namespace troupe
