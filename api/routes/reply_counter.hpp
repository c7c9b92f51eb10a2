// Counts replies in the engine's metrics, even those that were sent before there was an engine.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string_view>

#include "core/error.hpp"

namespace troupe {

class Engine;

/// Any thread may use it.
class ReplyCounter {
 public:
  /// Its strings are constants, so there are only so many kinds.
  struct Kind {
    std::string_view method;
    int status = 0;
    std::string_view handler;
    std::optional<RejectReason> rejection;  ///< Of a generation that the engine never saw.

    auto operator<=>(const Kind&) const = default;
  };

  void count(const Kind& kind);
  void attach(Engine& engine);

 private:
  void pass_on(const Kind& kind) const;

  std::mutex mutex_;
  Engine* engine_ = nullptr;
  std::map<Kind, std::int64_t> held_;
};

}  // namespace troupe
