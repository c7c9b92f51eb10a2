#include "text/stop_matcher.hpp"

#include <cstddef>
#include <utility>

#include "core/support/check.hpp"

namespace troupe {

StopStrings::StopStrings(std::vector<std::string> strings)
    : strings_(std::move(strings)), automaton_(strings_) {}

StopMatcher::StopMatcher(std::shared_ptr<const StopStrings> stops, bool include_stop_in_output)
    : stops_(std::move(stops)), include_stop_in_output_(include_stop_in_output) {
  TROUPE_CHECK(stops_ != nullptr);
}

StopMatcher::Result StopMatcher::push(std::string_view text, bool may_stop) {
  const StringAutomaton& automaton = stops_->automaton_;
  for (const char byte : text) {
    held_ += byte;
    state_ = automaton.next(state_, byte);
    if (const auto match = automaton.match(state_); match && may_stop) {
      const std::string& stop = stops_->strings_[*match];
      if (!include_stop_in_output_) held_.resize(held_.size() - stop.size());
      return {finish(), stop};
    }
  }
  const std::size_t safe = held_.size() - automaton.open_bytes(state_);
  Result result{held_.substr(0, safe)};
  held_.erase(0, safe);
  return result;
}

std::string StopMatcher::finish() {
  state_ = StringAutomaton::start;
  return std::exchange(held_, {});
}

}  // namespace troupe
