#include "metrics/accounting/planned_step.hpp"

#include <algorithm>
#include <utility>

namespace troupe {
namespace {

/// No row is quite free, so that time can be divided by kind even before anything is measured.
constexpr double least_row_seconds = 1e-12;

}  // namespace

PlannedStep::PlannedStep(std::shared_ptr<const StepParts> parts,
                         const std::function<RequestAccount&(RequestId)>& find)
    : parts_(std::move(parts)) {
  owners_.reserve(parts_->size());
  members_.reserve(parts_->size());
  RequestAccount* request = nullptr;
  for (const StepPart& part : *parts_) {
    if (request == nullptr || request->id != part.choice.request)
      request = &find(part.choice.request);
    std::size_t& place = request->place_in_step;
    if (place >= members_.size() || members_[place].request != request) {
      place = members_.size();
      members_.push_back({request});
    }
    owners_.push_back(place);
    members_[place].num_rows += part.num_rows;
    members_[place].is_cut_short = members_[place].is_cut_short && part.is_cut_short;
    num_rows_ += part.num_rows;
    num_prefills_ += part.is_prefill ? 1 : 0;
  }
}

void PlannedStep::price(const CostRates& rates, int max_rows) {
  for (Member& member : members_) member.prefill = member.decode = 0;
  prefill_ = decode_ = 0;
  for (std::size_t i = 0; const StepPart& part : *parts_) {
    Member& member = members_[owners_[i++]];
    const double seconds = rates.of(part) + least_row_seconds * part.num_rows;
    (part.is_prefill ? member.prefill : member.decode) += seconds;
    (part.is_prefill ? prefill_ : decode_) += seconds;
  }
  const double scale = 1 / (rates.step + prefill_ + decode_);
  fixed_ = rates.step * scale;
  prefill_ *= scale;
  decode_ *= scale;
  const double per_correction = 1 / rates.correction(num_rows_);
  for (Member& member : members_) {
    member.prefill *= scale;
    member.decode *= scale;
    const double rows = member.prefill + member.decode;
    // Alone, a prompt would have filled whole steps, and paid the fixed cost that much less often.
    member.alone = member.is_cut_short
                       ? rows + fixed_ * member.num_rows / std::max(max_rows, member.num_rows)
                       : (rows + fixed_) * rates.correction(member.num_rows) * per_correction;
  }
}

StepSplit PlannedStep::split_for(const Member& member) const {
  const double prefill = std::max(0.0, prefill_ - member.prefill);
  const double decode = std::max(0.0, decode_ - member.decode);
  if (members_.size() == 1 || member.alone >= 1 || prefill + decode == 0) return {.own = 1};
  const double scale = (1 - member.alone) / (prefill + decode);
  return {member.alone, prefill * scale, decode * scale};
}

StepSplit PlannedStep::split_for_others() const {
  const double prefill =
      prefill_ + fixed_ * static_cast<double>(num_prefills_) / static_cast<double>(parts_->size());
  return {.others_prefill = prefill, .others_decode = 1 - prefill};
}

}  // namespace troupe
