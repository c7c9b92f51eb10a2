// What may join the queue: the bounds on all that waits to be tokenized or scheduled.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "core/accepted_request.hpp"
#include "core/error.hpp"
#include "core/queue_change.hpp"
#include "core/request.hpp"

namespace troupe {

struct QueueOptions {
  int max_choices = 0;
  std::int64_t max_prompt_tokens = 0;  ///< Each prompt once.
  bool allows_priority = false;
};

/// Throws a RequestError if a request has waited too long to be tokenized or compiled.
void require_in_time(Duration waited, std::optional<Duration> max_queue_time);

/// An empty queue takes any request, or one larger than a limit would be retried for ever. Each
/// `add_` counts what it is given, or throws a RequestError and counts nothing.
///
/// If `is_fair`, a tenant may have its weight's share of a limit even when others have filled the
/// queue, for as long as the queue is within twice the limit.
class QueuePolicy {
 public:
  /// Tokenizing this much takes a few milliseconds.
  static constexpr std::int64_t small_prompt_bytes = 64 << 10;
  static constexpr std::int64_t max_backlog_bytes = 128 << 20;

  QueuePolicy(const QueueOptions& options, bool is_fair) : options_(options), is_fair_(is_fair) {}

  static bool is_large(std::int64_t num_bytes) { return num_bytes > small_prompt_bytes; }

  /// The choices of a valid request, and its prompts, which are to be tokenized.
  void add_request(RequestId id, const Request& request, std::int64_t num_bytes);
  /// A prompt that is to be tokenized and no more.
  void add_tokenization(std::int64_t num_bytes);
  /// The tokens of a request that was added, now that they are known.
  void add_tokens(const AcceptedRequest& request);

  /// A request's prompts have been tokenized.
  void remove_backlog(std::int64_t num_bytes);
  void remove_tokenization(std::int64_t num_bytes);
  /// One that was refused after it was added.
  void remove_request(RequestId id);
  void update(const QueueChange& change);

 private:
  struct Count {
    std::int64_t choices = 0;  ///< Being tokenized, or waiting to be scheduled for the first time.
    std::int64_t tokens = 0;
  };

  struct Holder {
    double weight = 1;
    Count count;
  };

  struct Queued {
    std::map<std::string, Holder>::iterator holder;
    Count count;
  };

  void require_room(QueueLimit limit, const std::string& tenant, double weight,
                    std::int64_t more) const;
  void count(RequestId id, Count change);

  QueueOptions options_;
  bool is_fair_;
  Count total_;
  std::map<std::string, Holder> holders_;  ///< The tenants that have something queued.
  std::unordered_map<RequestId, Queued> requests_;
  std::int64_t backlog_bytes_ = 0;             ///< Of large prompts.
  std::int64_t small_tokenization_bytes_ = 0;  ///< These have no choices to bound them.
};

}  // namespace troupe
