#include "core/intake/queue_policy.hpp"

#include <string_view>

#include <fmt/core.h>

#include "core/error.hpp"

namespace troupe {
namespace {

/// About what a job holds beside its prompt.
constexpr std::int64_t job_bytes = 1 << 10;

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

void QueuePolicy::add_request(RequestId id, const Request& request, std::int64_t num_bytes) {
  if (request.priority != 0 && !options_.allows_priority) {
    throw RequestError("priority", fmt::format("priority must be 0 unless the server runs with "
                                               "--scheduling-policy priority, got {}",
                                               request.priority));
  }
  require_room(QueueLimit::max_num_queued_reqs, request.tenant, request.tenant_weight,
               request.num_choices());
  if (is_large(num_bytes)) add_to_backlog(backlog_bytes_, num_bytes, "large");
  const auto holder = holders_.try_emplace(request.tenant).first;
  holder->second.weight = request.tenant_weight;
  requests_.emplace(id, Queued{holder});
  count(id, {.choices = request.num_choices()});
}

void QueuePolicy::add_tokenization(std::int64_t num_bytes) {
  if (is_large(num_bytes)) return add_to_backlog(backlog_bytes_, num_bytes, "large");
  add_to_backlog(small_tokenization_bytes_, num_bytes + job_bytes, "small");
}

void QueuePolicy::add_tokens(const AcceptedRequest& request) {
  std::int64_t num_tokens = 0;
  for (const AcceptedPrompt& prompt : request.prompts) num_tokens += std::ssize(*prompt.tokens);
  require_room(QueueLimit::max_num_queued_tokens, request.tenant, request.tenant_weight,
               num_tokens);
  count(request.id, {.tokens = num_tokens});
}

void QueuePolicy::remove_backlog(std::int64_t num_bytes) {
  if (is_large(num_bytes)) backlog_bytes_ -= num_bytes;
}

void QueuePolicy::remove_tokenization(std::int64_t num_bytes) {
  if (is_large(num_bytes)) return remove_backlog(num_bytes);
  small_tokenization_bytes_ -= num_bytes + job_bytes;
}

void QueuePolicy::remove_request(RequestId id) {
  const Count held = requests_.at(id).count;
  count(id, {-held.choices, -held.tokens});
}

void QueuePolicy::update(const QueueChange& change) {
  for (const Dequeued& each : change.dequeued) count(each.request, {-1, -each.prompt_tokens});
}

void QueuePolicy::require_room(QueueLimit limit, const std::string& tenant, double weight,
                               std::int64_t more) const {
  const bool is_of_choices = limit == QueueLimit::max_num_queued_reqs;
  const auto part = is_of_choices ? &Count::choices : &Count::tokens;
  const std::int64_t most = is_of_choices ? options_.max_choices : options_.max_prompt_tokens;
  const std::int64_t queued = total_.*part;
  if (queued == 0 || more <= most - queued) return;
  if (is_fair_ && queued + more - most <= most) {
    std::int64_t own = more;
    double weights = weight;
    for (const auto& [name, holder] : holders_) {
      if (name == tenant) {
        own += holder.count.*part;
      } else {
        weights += holder.weight;
      }
    }
    if (static_cast<double>(own) <= static_cast<double>(most) * weight / weights) return;
  }
  RequestError error(
      "",
      fmt::format("{} {} are queued, and {} more would pass the limit of {} ({})", queued,
                  is_of_choices ? "choices" : "prompt tokens", more, most,
                  is_of_choices ? "--max-num-queued-reqs" : "--max-num-queued-tokens"),
      RejectReason::queue_full);
  error.limit = limit;
  throw RequestError(error);
}

void QueuePolicy::count(RequestId id, Count change) {
  Queued& request = requests_.at(id);
  const auto holder = request.holder;
  for (Count* each : {&total_, &holder->second.count, &request.count}) {
    each->choices += change.choices;
    each->tokens += change.tokens;
  }
  if (request.count.choices == 0) requests_.erase(id);
  if (holder->second.count.choices == 0) holders_.erase(holder);
}

}  // namespace troupe
