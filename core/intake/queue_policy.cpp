#include "core/intake/queue_policy.hpp"

#include <string_view>

#include <fmt/core.h>

#include "core/error.hpp"

namespace troupe {
namespace {

/// About what a job holds beside its prompt.
constexpr std::int64_t job_bytes = 1 << 10;

void require_room(std::int64_t queued, std::int64_t more, std::int64_t limit, std::string_view what,
                  std::string_view flag) {
  if (queued == 0 || more <= limit - queued) return;
  throw RequestError("",
                     fmt::format("{} {} are queued, and {} more would pass the limit of {} ({})",
                                 queued, what, more, limit, flag),
                     RejectReason::queue_full);
}

void add_to_backlog(std::int64_t& backlog_bytes, std::int64_t num_bytes, std::string_view kind) {
  if (backlog_bytes >= QueuePolicy::max_backlog_bytes) {
    throw RequestError(
        "",
        fmt::format("{} bytes of {} prompts are waiting to be tokenized; the limit is {}",
                    backlog_bytes, kind, QueuePolicy::max_backlog_bytes),
        RejectReason::queue_full);
  }
  backlog_bytes += num_bytes;
}

}  // namespace

void require_in_time(Duration waited, std::optional<Duration> max_queue_time) {
  if (!max_queue_time || waited < *max_queue_time) return;
  throw RequestError(
      "",
      fmt::format("the request waited over {} s (--max-queue-time) to be tokenized or compiled",
                  to_seconds(*max_queue_time)),
      RejectReason::queue_full);
}

void QueuePolicy::add_request(const Request& request, std::int64_t num_bytes) {
  if (request.priority != 0 && !options_.allows_priority) {
    throw RequestError("priority", fmt::format("priority must be 0 unless the server runs with "
                                               "--scheduling-policy priority, got {}",
                                               request.priority));
  }
  const auto num_choices = static_cast<int>(request.num_choices());
  require_room(num_choices_, num_choices, options_.max_choices, "choices", "--max-num-queued-reqs");
  if (is_large(num_bytes)) add_to_backlog(backlog_bytes_, num_bytes, "large");
  num_choices_ += num_choices;
}

void QueuePolicy::add_tokenization(std::int64_t num_bytes) {
  if (is_large(num_bytes)) return add_to_backlog(backlog_bytes_, num_bytes, "large");
  add_to_backlog(small_tokenization_bytes_, num_bytes + job_bytes, "small");
}

void QueuePolicy::add_tokens(const AcceptedRequest& request) {
  std::int64_t num_tokens = 0;
  for (const AcceptedPrompt& prompt : request.prompts) num_tokens += std::ssize(*prompt.tokens);
  require_room(num_tokens_, num_tokens, options_.max_prompt_tokens, "prompt tokens",
               "--max-num-queued-tokens");
  num_tokens_ += num_tokens;
}

void QueuePolicy::remove_backlog(std::int64_t num_bytes) {
  if (is_large(num_bytes)) backlog_bytes_ -= num_bytes;
}

void QueuePolicy::remove_tokenization(std::int64_t num_bytes) {
  if (is_large(num_bytes)) return remove_backlog(num_bytes);
  small_tokenization_bytes_ -= num_bytes + job_bytes;
}

void QueuePolicy::update(const QueueChange& change) {
  num_choices_ -= change.num_dequeued;
  num_tokens_ -= change.num_dequeued_tokens;
}

}  // namespace troupe
