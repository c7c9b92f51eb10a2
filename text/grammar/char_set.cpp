#include "text/grammar/char_set.hpp"

#include <algorithm>
#include <utility>

namespace troupe::grammar {

CharSet::CharSet(std::vector<CharRange> ranges) : ranges_(std::move(ranges)) {
  std::ranges::sort(ranges_);
  std::size_t size = 0;
  for (const CharRange range : ranges_) {
    if (size > 0 && range.first <= ranges_[size - 1].last + 1) {
      ranges_[size - 1].last = std::max(ranges_[size - 1].last, range.last);
    } else {
      ranges_[size++] = range;
    }
  }
  ranges_.resize(size);
}

CharSet CharSet::between(char32_t first, char32_t last) {
  CharSet set;
  if (first <= last) set.ranges_.push_back({first, last});
  return set;
}

CharSet CharSet::of(std::u32string_view characters) {
  std::vector<CharRange> ranges;
  for (const char32_t character : characters) ranges.push_back({character, character});
  return CharSet(std::move(ranges));
}

CharSet CharSet::all() {
  return between(0, 0xD7FF) | between(0xE000, max_character);
}

bool CharSet::overlaps(CharRange range) const {
  const auto found = std::ranges::lower_bound(ranges_, range.first, {}, &CharRange::last);
  return found != ranges_.end() && found->first <= range.last;
}

bool CharSet::covers(CharRange range) const {
  const auto found = std::ranges::lower_bound(ranges_, range.last, {}, &CharRange::last);
  return found != ranges_.end() && found->first <= range.first;
}

CharSet CharSet::operator|(const CharSet& other) const {
  std::vector<CharRange> ranges = ranges_;
  ranges.insert(ranges.end(), other.ranges_.begin(), other.ranges_.end());
  return CharSet(std::move(ranges));
}

CharSet CharSet::operator&(const CharSet& other) const {
  CharSet common;
  for (const CharRange range : ranges_) {
    auto next = std::ranges::lower_bound(other.ranges_, range.first, {}, &CharRange::last);
    for (; next != other.ranges_.end() && next->first <= range.last; ++next) {
      common.ranges_.push_back(
          {std::max(range.first, next->first), std::min(range.last, next->last)});
    }
  }
  return common;
}

CharSet CharSet::operator-(const CharSet& other) const {
  CharSet gaps;
  char32_t first = 0;
  for (const CharRange range : other.ranges_) {
    if (range.first > first) gaps.ranges_.push_back({first, range.first - 1});
    first = range.last + 1;
  }
  if (first <= max_character) gaps.ranges_.push_back({first, max_character});
  return *this & gaps;
}

}  // namespace troupe::grammar
