// The real actors on CAF's deterministic scheduler, with a manual clock and a scripted device.
// Every step takes 50 ms, and nothing else takes any time.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "actors/callbacks.hpp"
#include "core/queue_policy.hpp"
#include "core/request.hpp"
#include "core/scheduler_config.hpp"
#include "metrics/snapshot.hpp"
#include "metrics/stat_logger.hpp"
#include "tests/actors/scripted_device.hpp"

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
};

/// All that one sender was told.
struct Client {
  struct Choice {
    std::vector<TokenId> tokens;
    std::vector<std::string> pieces;  ///< The text of each output.
    std::string text;
    std::shared_ptr<const std::vector<Logprobs>> prompt_logprobs;
    std::optional<FinishReason> finish_reason;
    StopReason stop_reason;
  };

  RequestId id{};
  std::vector<Choice> choices;
  std::vector<int> first_seen;  ///< Choice indices, in the order of their first outputs.
  std::optional<RequestRecord> record;
  std::optional<RequestError> error;
  int num_faults = 0;  ///< Calls out of turn, such as an output after its choice's end.
};

class Rig {
 public:
  static constexpr Duration step_timeout = 10s;

  explicit Rig(const RigOptions& options);
  ~Rig();

  /// These only send. The actors run in the calls below.
  const Client& submit(Request request);
  void submit(Request request, RequestCallbacks callbacks);
  void cancel(const Client& client);
  void reset_prefix_cache();
  void drain(std::function<void()> on_drained);
  void halt();
  void fail_next_step(int rank = 0);
  /// From now on the last rank of the first replica handles no message.
  void hold_last_rank();
  /// While held, the metrics actor handles no message.
  void hold_metrics(bool is_held);

  /// Runs every actor but the workers of rank 0 until none has anything to do.
  void settle();
  /// Lets a worker of rank 0 finish one step and the others react. False if there was none.
  bool step();
  void steps(int count);
  void run();
  void pass_time(Duration time);

  MetricsSnapshot metrics();
  double value(std::string_view metric, const Labels& labels = {}) {
    return metrics().total(metric, labels).value;
  }
  std::uint64_t count(std::string_view metric) { return metrics().total(metric).count(); }
  const std::vector<int>& step_sizes() const;
  int num_abandoned_devices() const;
  /// Why the actors stopped serving, if they have.
  const std::string& exit_cause() const;

  /// Checks that all ranks computed the same, that each request got one answer, that the gauges are
  /// at rest with every block back, and that the metrics add up to the records and to what the
  /// clients saw.
  void check_identities();

 private:
  struct Impl;
  const std::vector<std::unique_ptr<Client>>& clients() const;

  bool ranks_agree() const;

  std::unique_ptr<Impl> impl_;
};

/// For comparisons that print well: milliseconds, or -1 for an interval that did not happen.
inline double ms(std::optional<Duration> time) {
  return time ? std::chrono::duration<double, std::milli>(*time).count() : -1;
}

}  // namespace troupe::test
