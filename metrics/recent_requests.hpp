// The records of the requests that finished last.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "metrics/record.hpp"

namespace troupe {

using RecordList = std::vector<std::shared_ptr<const RequestRecord>>;

class RecentRequests {
 public:
  static constexpr std::size_t max_requests = 1000;
  /// Keeps the memory near 25 MB however large `n` is.
  static constexpr std::size_t max_choices = 65536;

  void add(std::shared_ptr<const RequestRecord> record) {
    num_choices_ += record->choices.size();
    records_.push_front(std::move(record));
    while (records_.size() > max_requests || (num_choices_ > max_choices && records_.size() > 1)) {
      num_choices_ -= records_.back()->choices.size();
      records_.pop_back();
    }
  }

  RecordList newest_first() const { return {records_.begin(), records_.end()}; }

 private:
  std::deque<std::shared_ptr<const RequestRecord>> records_;
  std::size_t num_choices_ = 0;
};

}  // namespace troupe
