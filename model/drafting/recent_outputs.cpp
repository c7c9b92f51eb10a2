#include "model/drafting/recent_outputs.hpp"

namespace troupe {

const std::shared_ptr<Corpus>& RecentOutputs::of(const std::string& key) {
  if (const auto found = by_key_.find(key); found != by_key_.end()) {
    entries_.splice(entries_.begin(), entries_, found->second);
  } else {
    entries_.push_front({key, std::make_shared<Corpus>(order, max_for_key_)});
    by_key_.emplace(entries_.front().key, entries_.begin());
  }
  Entry& entry = entries_.front();
  // A key and an empty corpus count as the tokens that would take as much memory.
  const std::int64_t size = entry.corpus->size() + 32 + std::ssize(key) / 16;
  total_ += size - entry.counted;
  entry.counted = size;
  while (total_ > max_total_ && entries_.size() > 1) {
    total_ -= entries_.back().counted;
    by_key_.erase(entries_.back().key);
    entries_.pop_back();
  }
  return entry.corpus;
}

void RecentOutputs::clear() {
  by_key_.clear();
  entries_.clear();
  total_ = 0;
}

}  // namespace troupe
