#include "text/grammar/regex_parser.hpp"

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include <fmt/core.h>

#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
#include "text/grammar/char_classes.hpp"
#include "text/grammar/error.hpp"

namespace troupe::grammar {
namespace {

CharClass single(char32_t character) {
  return CharClass::exactly(CharSet::between(character, character));
}

std::optional<char32_t> only_character(const CharClass& members) {
  const auto ranges = members.possible.ranges();
  if (ranges.size() != 1 || ranges[0].first != ranges[0].last) return std::nullopt;
  return ranges[0].first;
}

class Parser {
 public:
  Parser(Builder& builder, std::string_view pattern, Reading reading)
      : builder_(builder), pattern_(pattern), rest_(pattern), is_sure_(reading == Reading::sure) {}

  Regex parse() {
    if (!is_valid_utf8(pattern_)) throw GrammarError("the pattern is not valid UTF-8");
    Regex regex = alternatives(0);
    if (!rest_.empty()) fail("a ) has no (");
    return regex;
  }

 private:
  std::string with_place(std::string_view fault) const {
    const auto read = count_characters(pattern_.substr(0, pattern_.size() - rest_.size()));
    return fmt::format("{}, at character {} of the pattern {}", fault, read, quote(pattern_));
  }

  [[noreturn]] void fail(std::string_view fault) const { throw GrammarError(with_place(fault)); }

  [[noreturn]] void refuse(std::string_view feature) const {
    throw UnsupportedPattern(with_place(fmt::format("{} is not supported", feature)));
  }

  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  char32_t next_character() {
    if (rest_.empty()) fail("the pattern ends too soon");
    builder_.spend(1);
    return take_character(rest_);
  }

  std::string_view take_through(char closer) {
    const std::size_t size = rest_.find(closer);
    if (size == std::string_view::npos) fail(fmt::format("a {} is missing", closer));
    return std::exchange(rest_, rest_.substr(size + 1)).substr(0, size);
  }

  Regex alternatives(int depth) {
    if (depth > builder_.max_nesting()) {
      fail(fmt::format("groups nest deeper than the limit of {} (--max-nesting)",
                       builder_.max_nesting()));
    }
    Regex regex{.kind = Regex::Kind::alternatives};
    do {
      builder_.spend(1);
      Regex& sequence = regex.parts.emplace_back();
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')')
        sequence.parts.push_back(repetition(atom(depth)));
    } while (take("|"));
    return regex;
  }

  Regex repetition(Regex body) {
    const std::optional<Bounds> count = quantifier();
    if (!count) return body;
    if (count->min > count->max) fail("a repetition's minimum is above its maximum");
    if (take("+")) refuse("a possessive quantifier");
    take("?");  // A lazy one matches the same texts.
    Regex regex{.kind = Regex::Kind::repetition, .count = *count};
    regex.parts.push_back(std::move(body));
    return regex;
  }

  /// A brace that starts no quantifier stands for itself.
  std::optional<Bounds> quantifier() {
    if (take("*")) return Bounds{0, unbounded};
    if (take("+")) return Bounds{1, unbounded};
    if (take("?")) return Bounds{0, 1};
    const std::string_view before = rest_;
    if (!take("{")) return std::nullopt;
    const std::optional<int> min = number();
    const bool has_comma = take(",");
    const std::optional<int> max = has_comma ? number() : min;
    if ((min || has_comma) && take("}")) {
      if (!min) refuse("a repetition without a minimum");
      return Bounds{*min, max.value_or(unbounded)};
    }
    rest_ = before;
    return std::nullopt;
  }

  std::optional<int> number() {
    if (rest_.empty() || rest_[0] < '0' || rest_[0] > '9') return std::nullopt;
    int value = unbounded - 1;  // What stays if it overflows, and too much for any budget.
    const auto end = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value).ptr;
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  Regex atom(int depth) {
    if (quantifier()) fail("there is nothing to repeat");
    if (take("(")) return group(depth);
    builder_.spend(1);
    if (take("^") || take("\\A")) return {.kind = Regex::Kind::start};
    if (take("$")) return is_sure_ ? Regex{.kind = Regex::Kind::end} : end_of_last_line();
    if (take("\\Z") || take("\\z")) return {.kind = Regex::Kind::end};
    CharSet set;
    if (take(".")) {
      set = CharSet::all() - CharSet::of(is_sure_ ? U"\n\r\u2028\u2029" : U"\n");
    } else if (take("[")) {
      set = bracketed();
    } else {
      const CharClass members = member();
      set = is_sure_ ? members.sure : members.possible;
    }
    return {.kind = Regex::Kind::character, .set = builder_.intern(set)};
  }

  /// Python's `$` also matches before a newline that ends the text.
  Regex end_of_last_line() {
    const Regex newline{.kind = Regex::Kind::character, .set = builder_.intern(CharSet::of(U"\n"))};
    const Regex optional{.kind = Regex::Kind::repetition, .count = {0, 1}, .parts = {newline}};
    return {.kind = Regex::Kind::ahead,
            .parts = {{.parts = {optional, {.kind = Regex::Kind::end}}}}};
  }

  /// A text is sure to pass a negative one if it cannot possibly match what is inside.
  Regex lookahead(bool is_negative, int depth) {
    Regex regex{.kind = is_negative ? Regex::Kind::not_ahead : Regex::Kind::ahead};
    const bool was_sure = std::exchange(is_sure_, is_sure_ != is_negative);
    regex.parts.push_back(rest_of_group(depth));
    is_sure_ = was_sure;
    return regex;
  }

  Regex group(int depth) {
    if (take("?=")) return lookahead(/*is_negative=*/false, depth);
    if (take("?!")) return lookahead(/*is_negative=*/true, depth);
    if (take("?<=") || take("?<!")) refuse("lookbehind");
    if (take("?P=")) refuse("a backreference");
    if (take("?>")) refuse("an atomic group");
    if (take("?<") || take("?P<")) {
      take_through('>');
    } else if (!take("?:") && take("?")) {
      refuse("a group with flags, a condition or a comment");
    }
    return rest_of_group(depth);
  }

  Regex rest_of_group(int depth) {
    Regex regex = alternatives(depth + 1);
    if (!take(")")) fail("a ) is missing");
    return regex;
  }

  CharSet bracketed() {
    const bool is_negated = take("^");
    if (take("]")) refuse("an unescaped ] at the start of a class");
    std::vector<CharRange> ranges;
    while (!take("]")) {
      if (rest_.empty()) fail("a ] is missing");
      if (take("[:")) refuse("a POSIX class");
      CharClass members = take("\\b") ? single('\b') : member();
      const std::optional<char32_t> first = only_character(members);
      if (first && !rest_.starts_with("-]") && take("-")) {
        const std::optional<char32_t> last = only_character(member());
        if (!last || *last < *first) fail("a range is out of order");
        members = CharClass::exactly(CharSet::between(*first, *last));
      }
      const auto added = (is_negated == is_sure_ ? members.possible : members.sure).ranges();
      ranges.insert(ranges.end(), added.begin(), added.end());
    }
    const CharSet set(std::move(ranges));
    return is_negated ? CharSet::all() - set : set;
  }

  CharClass member() {
    CharClass members = take("\\") ? escape() : single(next_character());
    builder_.spend(std::ssize(members.possible.ranges()) / 4);
    return members;
  }

  CharClass escape() {
    constexpr std::u32string_view letters = U"fnrtv";
    const char32_t letter = next_character();
    if (auto members = shorthand_class(letter)) return std::move(*members);
    if (const auto at = letters.find(letter); at != std::u32string_view::npos)
      return single(U"\f\n\r\t\v"[at]);
    switch (letter) {
      case 'p':
        return category();
      case 'P':
        return category().negated();
      case 'x':
        return single(hexadecimal(2));
      case 'u':
        return single(unicode_escape());
      case 'U':
        return single(hexadecimal(8));
      case 'b':
      case 'B':
        refuse("a word boundary");
      case '0':
        if (number()) refuse("an octal escape");
        return single(0);
      default:
        break;
    }
    if (letter == 'k' || (letter >= '1' && letter <= '9')) refuse("a backreference");
    if ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z')
      refuse(fmt::format("the escape \\{}", static_cast<char>(letter)));
    return single(letter);
  }

  CharClass category() {
    if (!take("{")) fail("a { is missing");
    const std::string_view name = take_through('}');
    const std::optional<CharSet> set = unicode_category(name);
    if (!set) refuse(fmt::format("the Unicode property {}", quote(name)));
    return CharClass::exactly(*set);
  }

  /// A pair of surrogates is one character.
  char32_t unicode_escape() {
    const char32_t high = hexadecimal(4);
    if (high < 0xD800 || high > 0xDBFF || !take("\\u")) return high;
    const char32_t low = hexadecimal(4);
    if (low < 0xDC00 || low > 0xDFFF) fail("a surrogate has no partner");
    return 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
  }

  char32_t hexadecimal(std::size_t num_digits) {
    std::uint32_t value = 0;
    const char* first = rest_.data();
    const char* end = first + std::min(num_digits, rest_.size());
    if (rest_.size() < num_digits || std::from_chars(first, end, value, 16).ptr != end ||
        value > max_character) {
      fail(fmt::format("an escape needs a code point in {} hexadecimal digits", num_digits));
    }
    rest_.remove_prefix(num_digits);
    return value;
  }

  Builder& builder_;
  std::string_view pattern_;
  std::string_view rest_;
  bool is_sure_;
};

}  // namespace

Regex parse_regex(Builder& builder, std::string_view pattern, Reading reading) {
  return Parser(builder, pattern, reading).parse();
}

}  // namespace troupe::grammar
