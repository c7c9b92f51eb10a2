#include "api/routes/reply_counter.hpp"

#include <utility>

#include "actors/server_port.hpp"

namespace troupe {

void ReplyCounter::count(const Kind& kind) {
  const std::lock_guard lock(mutex_);
  if (engine_ != nullptr) return pass_on(kind);
  ++held_[kind];
}

void ReplyCounter::attach(Engine& engine) {
  const std::lock_guard lock(mutex_);
  engine_ = &engine;
  for (const auto& [kind, num_replies] : std::exchange(held_, {})) {
    for (std::int64_t i = 0; i < num_replies; ++i) pass_on(kind);
  }
}

void ReplyCounter::pass_on(const Kind& kind) const {
  const ServerPort port(*engine_);
  if (kind.rejection) port.count_rejection(*kind.rejection);
  port.count_http_reply({std::string(kind.method), kind.status, std::string(kind.handler)});
}

}  // namespace troupe
