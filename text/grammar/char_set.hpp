// Sets of Unicode characters.
#pragma once

#include <compare>
#include <span>
#include <string_view>
#include <vector>

namespace troupe::grammar {

inline constexpr char32_t max_character = 0x10FFFF;

/// Both ends are included.
struct CharRange {
  char32_t first = 0;
  char32_t last = 0;

  auto operator<=>(const CharRange&) const = default;
};

class CharSet {
 public:
  CharSet() = default;
  /// The ranges may overlap, and come in any order.
  explicit CharSet(std::vector<CharRange> ranges);

  static CharSet between(char32_t first, char32_t last);
  static CharSet of(std::u32string_view characters);
  /// All that UTF-8 can hold, which leaves out the surrogates.
  static CharSet all();

  /// In order, with a gap between each and the next.
  std::span<const CharRange> ranges() const { return ranges_; }
  bool empty() const { return ranges_.empty(); }
  bool overlaps(CharRange range) const;
  bool covers(CharRange range) const;
  bool contains(char32_t character) const { return overlaps({character, character}); }

  CharSet operator|(const CharSet& other) const;
  CharSet operator&(const CharSet& other) const;
  CharSet operator-(const CharSet& other) const;
  auto operator<=>(const CharSet&) const = default;

 private:
  std::vector<CharRange> ranges_;
};

}  // namespace troupe::grammar
