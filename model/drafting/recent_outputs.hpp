// What choices have lately written, apart for each draft key, within one bound on memory.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

#include "model/drafting/corpus.hpp"

namespace troupe {

class RecentOutputs {
 public:
  static constexpr int order = 3;

  /// In tokens. The first is a power of two.
  RecentOutputs(int max_for_key, int max_total)
      : max_for_key_(max_for_key), max_total_(max_total) {}

  /// It may be new, and lasts until the next call. To make room, the keys that have gone unused for
  /// longest lose theirs.
  const std::shared_ptr<Corpus>& of(const std::string& key);
  void clear();

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<Corpus> corpus;
    std::int64_t counted = 0;  ///< Its part of `total_`, as of its last use.
  };

  int max_for_key_;
  int max_total_;
  std::int64_t total_ = 0;
  std::list<Entry> entries_;  ///< The last used comes first.
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_key_;
};

}  // namespace troupe
