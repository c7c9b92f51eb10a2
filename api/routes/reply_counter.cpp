#include "api/routes/reply_counter.hpp"

#include <utility>

#include "actors/server_port.hpp"

namespace troupe {

void ReplyCounter::count(const Kind& kind, Details details) {
  const std::lock_guard lock(mutex_);
  if (engine_ != nullptr) return pass_on(kind, std::move(details));
  Held& held = held_[kind];
  if (++held.count <= max_held_details && kind.rejection)
    held.details.push_back(std::move(details));
}

void ReplyCounter::count(HttpReplyMeasure reply) {
  const std::lock_guard lock(mutex_);
  if (engine_ != nullptr) ServerPort(*engine_).count_http_reply(std::move(reply));
}

void ReplyCounter::attach(Engine& engine) {
  const std::lock_guard lock(mutex_);
  engine_ = &engine;
  for (const auto& [kind, held] : std::exchange(held_, {})) {
    for (std::size_t i = 0; i < held.count; ++i)
      pass_on(kind, i < held.details.size() ? held.details[i] : Details{});
  }
}

void ReplyCounter::pass_on(const Kind& kind, Details details) const {
  const ServerPort port(*engine_);
  if (kind.rejection) {
    port.count_rejection({.reason = *kind.rejection,
                          .id = std::move(details.id),
                          .route = std::string(kind.handler),
                          .status = kind.status,
                          .field = std::move(details.field),
                          .tenant = std::move(details.tenant)});
  }
  port.count_http_reply(
      HttpReplyCount{std::string(kind.method), kind.status, std::string(kind.handler)});
}

}  // namespace troupe
