// Foresees how long a replica would take over a request, so that intake can refuse one whose sender
// would have left by then. docs/scheduling.md describes the estimate.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "core/accepted_request.hpp"
#include "core/intake/output_lengths.hpp"
#include "core/intake/prospect.hpp"
#include "core/kv/cache_layout.hpp"
#include "core/queue_change.hpp"
#include "core/scheduler_config.hpp"

namespace troupe {

class Outlook {
 public:
  explicit Outlook(const SchedulerConfig& config);

  /// Counts it until `update` says that it has ended, or throws a RequestError and counts nothing.
  void add(const AcceptedRequest& request, TimePoint now);
  void update(const QueueChange& change);

 private:
  /// A request that has not ended.
  struct Open {
    Load load;
    int expected_length = 0;
    int max_length = 0;
    bool may_end_early = false;
    std::optional<std::int64_t> first_step;  ///< Of its output.
    std::optional<Duration> patience;        ///< For the whole reply.
    TimePoint arrival;
    int planned_length = 0;  ///< Up to which it is meant to be in time.
  };

  /// Requests that wait for each other: those of a tenant, or else those of a priority.
  struct Line {
    double weight = 1;
    std::map<RequestId, Open> open;
    Load load;
    OutputLengths lengths;
    double tokens_read = 0;  ///< Of recent prompts.
    double tokens_computed = 0;

    void set_load(Open& request, const Load& changed);
    double uncached_share() const { return tokens_read > 0 ? tokens_computed / tokens_read : 1; }
  };

  Line& line_of(const AcceptedRequest& request);
  OutputLengths::Samples lengths_of(Line& line, const AcceptedRequest& request) const;
  void require_in_time(const Line& line, const Footing& footing, const AcceptedRequest& request,
                       const Open& open, TimePoint now) const;
  void require_harmless(const Line& line, const Footing& footing, const Prospect& prospect,
                        const Open& open) const;
  Footing footing_of(const Line& line, const Load& more) const;
  int room_for(const Footing& footing, const Load& more) const;

  SchedulerConfig config_;
  std::shared_ptr<const CacheLayout> layout_;
  std::unordered_map<std::string, Line> lines_;
  std::unordered_map<RequestId, Line*> lines_by_request_;
  Pace pace_;
  int room_;  ///< As the replica last found it, for whoever was first in order.
  bool is_short_of_kv_ = false;
  std::int64_t num_steps_ = 0;
  TimePoint time_;  ///< Of the last news.
};

}  // namespace troupe
