#include "metrics/accounting/token_times.hpp"

#include <algorithm>

namespace troupe {

void TokenTimes::add(Timeline& timeline, TimePoint time, const RequestName& sender) {
  const int num_sharing = std::max(num_left_in_run_, 1);
  num_left_in_run_ = num_sharing - 1;
  if (timeline.last_token) {
    const Duration wait = time - *timeline.last_token;
    timeline.max_itl = std::max(timeline.max_itl.value_or(wait), wait);
    unshared_ += wait;
    const Duration gap = std::chrono::ceil<std::chrono::microseconds>(unshared_ / num_sharing);
    unshared_ -= gap;
    ++timeline.num_gaps;
    timeline.gap_total += gap;
    samples_.itl.push_back(gap);
    if (longest_gap_sender_ == nullptr || gap > longest_gap_) {
      longest_gap_ = gap;
      longest_gap_sender_ = &sender;
    }
  } else {
    timeline.first_token = time;
    samples_.arrival_to_first_token.push_back(time - timeline.arrival);
    samples_.first_token_senders.push_back(sender);
  }
  timeline.last_token = time;
  ++timeline.output_tokens;
}

void TokenTimes::name_longest_gap() {
  if (longest_gap_sender_ != nullptr) samples_.longest_gap_sender = *longest_gap_sender_;
}

}  // namespace troupe
