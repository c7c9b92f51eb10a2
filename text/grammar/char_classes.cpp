#include "text/grammar/char_classes.hpp"

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <utf8proc.h>

namespace troupe::grammar {
namespace {

using Categories = std::map<std::string, CharSet, std::less<>>;

Categories read_categories() {
  std::map<std::string, std::vector<CharRange>> ranges;
  for (char32_t first = 0, last = 0; first <= max_character; first = ++last) {
    const utf8proc_category_t category = utf8proc_category(first);
    while (last < max_character && utf8proc_category(last + 1) == category) ++last;
    const std::string name = utf8proc_category_string(first);
    ranges[name].push_back({first, last});
    ranges[name.substr(0, 1)].push_back({first, last});
  }
  Categories categories;
  for (auto& [name, list] : ranges) categories[name] = CharSet(std::move(list));
  return categories;
}

const Categories& categories() {
  static const Categories table = read_categories();
  return table;
}

}  // namespace

std::optional<CharClass> shorthand_class(char32_t letter) {
  switch (letter) {
    case 'd':
      return CharClass{CharSet::between('0', '9'), categories().at("Nd")};
    case 's': {
      const CharSet sure = CharSet::between('\t', '\r') | CharSet::of(U" ");
      return CharClass{sure, sure | categories().at("Z") | CharSet::between(0x1C, 0x1F) |
                                 CharSet::of(U"\x85\uFEFF")};
    }
    case 'w': {
      static const CharClass word{CharSet({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}),
                                  categories().at("L") | categories().at("N") | CharSet::of(U"_")};
      return word;
    }
    case 'D':
    case 'S':
    case 'W':
      return shorthand_class(letter - 'A' + 'a')->negated();
    default:
      return std::nullopt;
  }
}

std::optional<CharSet> unicode_category(std::string_view name) {
  const auto found = categories().find(name);
  if (found == categories().end()) return std::nullopt;
  return found->second;
}

}  // namespace troupe::grammar
