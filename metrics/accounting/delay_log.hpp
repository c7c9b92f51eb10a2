// Which requests cost the others most, over any stretch of time that ends now.
#pragma once

#include <memory>
#include <vector>

#include "core/time.hpp"
#include "metrics/stat_logger.hpp"

namespace troupe {

/// What one request cost each of the others, at an even pace between two moments.
struct Culprit {
  std::shared_ptr<const RequestName> name;
  bool is_prefill = false;  ///< Kept apart from its decoding, whose pace is far lower.
  double seconds = 0;
  TimePoint first;
  TimePoint last;
};

using Culprits = std::vector<Culprit>;

/// The past is kept in spans that grow longer with age, each with its few costliest requests. So
/// the memory and the time of a query go with the logarithm of the history's length.
class DelayLog {
 public:
  /// Offers a cost for the interval that the next `commit` names. `name` must last until then.
  void offer(const std::shared_ptr<const RequestName>& name, bool is_prefill, double seconds) {
    if (seconds > least_offer_) keep({&name, is_prefill, seconds});
  }
  void commit(TimePoint from, TimePoint to);
  /// A query will start here, so a span should too.
  void mark() { is_marked_ = true; }
  /// Adds the costs since `from`, other than the victim's own.
  void add_since(TimePoint from, const RequestName& victim, Culprits& culprits) const;

 private:
  struct Offer {
    const std::shared_ptr<const RequestName>* name = nullptr;
    bool is_prefill = false;
    double seconds = 0;
  };

  struct Span {
    int level = 0;  ///< It was made of 2 to the power of this many.
    TimePoint end;
    Culprits culprits;
  };

  void keep(const Offer& offer);
  void coarsen();

  std::vector<Offer> offers_;  ///< The costliest first.
  double least_offer_ = 0;     ///< That a new one must exceed.
  std::vector<Span> spans_;    ///< The oldest first.
  bool is_marked_ = true;
};

/// The three costliest. If the times of all pass `limit`, each is cut in proportion.
std::vector<Delay> worst_delays(const Culprits& culprits, Duration limit);

}  // namespace troupe
