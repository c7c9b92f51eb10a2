// How to stop an engine's steps for a while.
#pragma once

#include <cstdint>
#include <optional>

namespace troupe {

/// What becomes of the requests in flight.
enum class PauseMode : std::uint8_t {
  abort,
  wait,  ///< They finish first, unless the engine is paused already.
  keep,  ///< They go on after the pause.
};

struct PauseOrder {
  PauseMode mode = PauseMode::keep;
  bool refuses_requests = false;  ///< Or else new ones wait for the pause to end.
  bool forgets_kv = false;        ///< Choices that are kept compute theirs again.
  /// Set if it is a sleep. The memory of KV that a sleep forgets goes back to the system.
  std::optional<int> sleep_level;
};

}  // namespace troupe
