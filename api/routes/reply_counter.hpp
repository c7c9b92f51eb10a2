// Counts replies in the engine's metrics, even those that were sent before there was an engine.
#pragma once

#include <compare>
#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.hpp"
#include "metrics/server_counts.hpp"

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

  /// What the record of a rejection says beyond its kind.
  struct Details {
    std::string id;
    std::string field;
    std::string tenant;
  };

  void count(const Kind& kind, Details details);
  /// Those of the time before there is an engine are dropped.
  void count(HttpReplyMeasure reply);
  void attach(Engine& engine);

 private:
  /// Of each kind, so that a flood while the model loads takes no more memory.
  static constexpr std::size_t max_held_details = 1000;

  struct Held {
    std::size_t count = 0;
    std::vector<Details> details;  ///< Of the first rejections.
  };

  void pass_on(const Kind& kind, Details details) const;

  std::mutex mutex_;
  Engine* engine_ = nullptr;
  std::map<Kind, Held> held_;
};

}  // namespace troupe
