#include "metrics/account.hpp"

#include <algorithm>

namespace troupe {

void DraftCounts::add(DraftCheck check) {
  num_drafted += check.num_drafted;
  if (std::ssize(steps_by_accepted) <= check.num_accepted)
    steps_by_accepted.resize(check.num_accepted + 1);
  ++steps_by_accepted[check.num_accepted];
}

DraftCounts& DraftCounts::operator+=(const DraftCounts& other) {
  num_drafted += other.num_drafted;
  steps_by_accepted.resize(std::max(steps_by_accepted.size(), other.steps_by_accepted.size()));
  for (std::size_t i = 0; i < other.steps_by_accepted.size(); ++i)
    steps_by_accepted[i] += other.steps_by_accepted[i];
  return *this;
}

std::int64_t DraftCounts::num_steps() const {
  return std::reduce(steps_by_accepted.begin(), steps_by_accepted.end());
}

std::int64_t DraftCounts::num_accepted() const {
  std::int64_t sum = 0;
  for (int accepted = 0; const std::int64_t steps : steps_by_accepted) sum += accepted++ * steps;
  return sum;
}

}  // namespace troupe
