// A step in flight, and how each request that sits through it should see its time.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "core/report.hpp"
#include "core/scheduling/cost_model.hpp"
#include "metrics/accounting/request_account.hpp"

namespace troupe {

/// Fractions of a step.
struct StepSplit {
  double own = 0;
  double others_prefill = 0;
  double others_decode = 0;
};

class PlannedStep {
 public:
  /// A request that has rows in the step.
  struct Member {
    RequestAccount* request = nullptr;
    int num_rows = 0;
    bool is_cut_short = true;  ///< All its parts are.
    double prefill = 0;        ///< The fraction of the step that its rows of this kind add.
    double decode = 0;
    double alone = 0;  ///< The fraction that they would take in steps of their own.
  };

  PlannedStep(std::shared_ptr<const StepParts> parts,
              const std::function<RequestAccount&(RequestId)>& find);

  const StepParts& parts() const { return *parts_; }
  RequestAccount& owner_of(std::size_t part) const { return *members_[owners_[part]].request; }
  std::span<const Member> members() const { return members_; }

  /// Works out the members' fractions, and all that follows. A step holds at most `max_rows`.
  void price(const CostRates& rates, int max_rows);
  /// The fraction that any step takes, whatever its rows.
  double fixed() const { return fixed_; }
  StepSplit split_for(const Member& member) const;
  /// For a request that has no rows in it.
  StepSplit split_for_others() const;

 private:
  std::shared_ptr<const StepParts> parts_;
  std::vector<std::size_t> owners_;  ///< For each part, among the members.
  std::vector<Member> members_;
  int num_rows_ = 0;
  std::size_t num_prefills_ = 0;  ///< Among the parts.
  double fixed_ = 0;
  double prefill_ = 0;
  double decode_ = 0;
};

}  // namespace troupe
