// Which adapters the open choices use.
#pragma once

#include <map>
#include <set>
#include <string>

namespace troupe {

struct AdapterNames {
  std::set<std::string> running;
  std::set<std::string> waiting;
};

class AdapterUse {
 public:
  /// Adds to an adapter's counts of choices. An empty name is the base model, which is not counted.
  void change(const std::string& name, int running, int waiting) {
    if (name.empty()) return;
    Counts& counts = counts_[name];
    counts.running += running;
    counts.waiting += waiting;
    if (counts.running == 0 && counts.waiting == 0) counts_.erase(name);
  }

  void add_to(AdapterNames& names) const {
    for (const auto& [name, counts] : counts_) {
      if (counts.running > 0) names.running.insert(name);
      if (counts.waiting > 0) names.waiting.insert(name);
    }
  }

 private:
  struct Counts {
    int running = 0;
    int waiting = 0;
  };

  std::map<std::string, Counts> counts_;
};

}  // namespace troupe
