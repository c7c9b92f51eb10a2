// The real actors on CAF's deterministic scheduler, with a manual clock and a scripted device.
// A step takes `step_time` plus `row_time` for each row, and nothing else takes any time.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "actors/callbacks.hpp"
#include "actors/kv_events/outlet.hpp"
#include "actors/role.hpp"
#include "core/intake/queue_policy.hpp"
#include "core/request.hpp"
#include "core/scheduler_config.hpp"
#include "metrics/loggers/logger_set.hpp"
#include "metrics/recent_requests.hpp"
#include "metrics/snapshot.hpp"
#include "metrics/stat_logger.hpp"
#include "model/pooler_spec.hpp"
#include "tests/actors/scripted_device.hpp"

namespace troupe {
class ModelRunner;
class Pipeline;
struct EngineParts;
}  // namespace troupe

namespace troupe::test {

using namespace std::chrono_literals;

// Tokens 0 to 25 are the letters a to z.
inline constexpr int num_letters = 26;
inline constexpr TokenId end_token = 26;
inline constexpr TokenId xyz_token = 27;  ///< One token that reads "xyz".

/// The letter after the context's last.
TokenId next_letter(const std::vector<TokenId>& context, float uniform);
/// A letter that depends on every token of the context, and on the seed.
TokenId mixed_letter(const std::vector<TokenId>& context, float uniform);
/// What a script gives for one sequence, worked out with no engine.
std::vector<TokenId> follow(const Script& script, std::vector<TokenId> context, std::uint64_t seed,
                            int count);

/// `size` letters; prompts with different `variant`s share no prefix.
std::vector<TokenId> letters(int size, int variant = 0);
Request request_for(std::vector<TokenId> prompt, int max_tokens, int n = 1);

/// `number` is above 0. It is the adapter's id, and tilts every draw.
AdapterPtr scripted_adapter(std::string name, int number);

/// The scripted model's layers.
struct RigLayers {
  int num_full = 1;
  int num_sliding = 0;
  int window = 0;
  int state_heads = 0;  ///< Of a recurrent layer. A head's state is as large as a layer's block.
};

struct RigOptions {
  int steps_in_flight = 1;
  int num_ranks = 1;
  int num_replicas = 1;  ///< They share the clock, so their steps take turns.
  int num_blocks = 64;
  int max_num_seqs = 8;
  int max_num_batched_tokens = 256;
  bool enable_prefix_caching = true;
  AdmissionPolicy admission = AdmissionPolicy::forecast;
  QueueOptions queue{.max_choices = 1000, .max_prompt_tokens = 100'000, .allows_priority = true};
  std::optional<Duration> max_queue_time;
  ServiceObjectives objectives;
  Script script = mixed_letter;
  std::vector<TokenId> fatal_run;  ///< A context that holds these tokens in a row overflows.
  int block_size = 16;
  Duration step_time = 50ms;
  std::shared_ptr<LoggerSet> loggers = std::make_shared<LoggerSet>();
  Duration row_time{};
  int long_prefill_token_threshold = 0;
  std::optional<Pacing> pacing;
  RigLayers layers;
  int max_positions = 4096;
  int snapshot_interval = 256;
  SchedulingPolicy policy = SchedulingPolicy::priority;  ///< With no priorities, it is fcfs.
  double kv_sample_share = 0;
  std::optional<Summary> pooling;  ///< If set, the model embeds, and does not generate.
  int max_loras = 0;
  std::optional<Speculation> speculation;
  /// If set, a ScriptedDrafter drafts, and is wrong this often. Otherwise the real lookup does.
  std::optional<int> wrong_draft_every;
  std::vector<KvOutlet> kv_outlets;  ///< By replica, or none.
};

/// What the options give the scheduler.
SchedulerConfig scheduler_config(const RigOptions& options);
/// The longest sequence that is served.
int context_of(const RigOptions& options);

using MakeHooks = std::function<ScriptedDevice::Hooks(int rank)>;

EngineParts make_scripted_parts(const RigOptions& options, const MakeHooks& make_hooks = {});

/// All that one sender was told.
struct Client {
  struct Choice {
    std::vector<TokenId> tokens;
    std::vector<float> logprobs;
    std::vector<std::string> pieces;  ///< The text of each output.
    std::string text;
    std::shared_ptr<const std::vector<Logprobs>> prompt_logprobs;
    std::shared_ptr<const Pooled> pooled;
    std::optional<FinishReason> finish_reason;
    StopReason stop_reason;
  };

  RequestId id{};
  std::vector<Choice> choices;
  std::vector<int> first_seen;  ///< Choice indices, in the order of their first outputs.
  std::optional<RequestRecord> record;
  std::optional<RequestError> error;
  bool is_streamed = true;
  int num_faults = 0;  ///< Calls out of turn, such as an output after its choice's end.

  /// Its record's id, unless the request gave one.
  std::string name() const { return std::to_string(static_cast<std::uint64_t>(id)); }
  bool is_answered() const { return record || error; }
  /// It was refused, but only after it had been counted as a request.
  bool has_expired() const {
    return error && std::string_view(error->what()).ends_with("(--max-queue-time)");
  }
};

class Rig {
 public:
  static constexpr Duration step_timeout = 10s;
  static constexpr Duration stall_timeout = step_timeout + 1min;

  explicit Rig(const RigOptions& options);
  ~Rig();

  /// These only send. The actors run in the calls below.
  const Client& submit(Request request);
  void submit(Request request, RequestCallbacks callbacks);
  void cancel(const Client& client);
  void lose_reply(RequestId id, const std::string& cause);
  void reset_prefix_cache();
  void drain(std::function<void()> on_drained);
  void halt(std::function<void()> on_halted = [] {});
  void tokenize(Prompt prompt, TokenizeCallback callback);
  void scrape(std::function<void(MetricsSnapshot)> on_snapshot);
  void fail_next_step(int rank = 0);
  Pipeline& pipeline();
  /// For each replica, runners on new devices with empty caches.
  std::vector<std::vector<std::shared_ptr<ModelRunner>>> fresh_ranks();

  /// Actors are numbered from 0, the supervisor last.
  int num_actors() const;
  Role role_of(int actor) const;
  /// The last actor that has this role.
  int find(Role role) const;
  /// Until the next call, this actor handles no message.
  void hold(std::optional<int> actor);
  /// It dies once it has handled the messages that it has.
  void kill(int actor);
  /// Those that have a message and are not held. The list lasts until the next call.
  const std::vector<int>& ready_actors();
  /// Lets one that is ready handle one message.
  void run_actor(int actor);
  TimePoint now() const;
  /// Sends the reminders that fall due, but runs no actor, as if the process were suspended.
  void advance_clock(Duration time);
  /// Advances the clock as far as the next reminder, or by `limit` if that is less. Returns how
  /// far.
  Duration advance_to_reminder(Duration limit);

  /// Runs every actor but the workers of rank 0 until none has anything to do.
  void settle();
  /// Lets a worker of rank 0 finish one step and the others react. False if there was none.
  bool step();
  void steps(int count);
  void run();
  /// Every reminder is handled on time, but no step ends.
  void pass_time(Duration time);

  MetricsSnapshot metrics();
  double value(std::string_view metric, const Labels& labels = {}) {
    return metrics().total(metric, labels).value;
  }
  std::uint64_t count(std::string_view metric) { return metrics().total(metric).count(); }
  const std::vector<int>& step_sizes() const;
  /// What all the steps took.
  Duration busy_time() const;
  /// Of rank 0, over all replicas.
  const CacheCounts& cache_counts() const;
  int num_abandoned_devices() const;
  /// Why the actors stopped serving, if they have.
  const std::string& exit_cause() const;

  /// Checks that all ranks computed the same, that each request got one answer, that the gauges are
  /// at rest with every block back, and that the metrics add up to the records and to what the
  /// clients saw. Throws if not.
  void check_identities();

 private:
  struct Impl;
  const std::vector<std::unique_ptr<Client>>& clients() const;
  RecordList recent_records();
  bool ranks_agree() const;

  std::unique_ptr<Impl> impl_;
};

/// For comparisons that print well: milliseconds, or -1 for an interval that did not happen.
inline double ms(std::optional<Duration> time) {
  return time ? std::chrono::duration<double, std::milli>(*time).count() : -1;
}

}  // namespace troupe::test
