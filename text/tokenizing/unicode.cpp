#include "text/tokenizing/unicode.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include <utf8proc.h>

#include "core/support/check.hpp"
#include "core/support/utf8.hpp"

namespace troupe::tokenizing {
namespace {

// Added in Unicode 15 and 16, which Oniguruma knows and PCRE2 10.42 does not.
constexpr auto new_letters = std::to_array<Range>({
    {0x1C89, 0x1C8A},   {0xA7CB, 0xA7CD},   {0xA7DA, 0xA7DC},   {0x105C0, 0x105F3},
    {0x10D4A, 0x10D65}, {0x10D6F, 0x10D85}, {0x10EC2, 0x10EC4}, {0x1123F, 0x11240},
    {0x11380, 0x11389}, {0x1138B, 0x1138B}, {0x1138E, 0x1138E}, {0x11390, 0x113B5},
    {0x113B7, 0x113B7}, {0x113D1, 0x113D1}, {0x113D3, 0x113D3}, {0x11BC0, 0x11BE0},
    {0x11F02, 0x11F02}, {0x11F04, 0x11F10}, {0x11F12, 0x11F33}, {0x1342F, 0x1342F},
    {0x13441, 0x13446}, {0x13460, 0x143FA}, {0x16100, 0x1611D}, {0x16D40, 0x16D6C},
    {0x18CFF, 0x18CFF}, {0x1B132, 0x1B132}, {0x1B155, 0x1B155}, {0x1DF25, 0x1DF2A},
    {0x1E030, 0x1E06D}, {0x1E4D0, 0x1E4EB}, {0x1E5D0, 0x1E5ED}, {0x1E5F0, 0x1E5F0},
    {0x2B739, 0x2B739}, {0x2EBF0, 0x2EE5D}, {0x31350, 0x323AF},
});
constexpr auto new_numbers = std::to_array<Range>({
    {0x10D40, 0x10D49},
    {0x116D0, 0x116E3},
    {0x11BF0, 0x11BF9},
    {0x11F50, 0x11F59},
    {0x16130, 0x16139},
    {0x16D70, 0x16D79},
    {0x1CCF0, 0x1CCF9},
    {0x1D2C0, 0x1D2D3},
    {0x1E4F0, 0x1E4F9},
    {0x1E5F1, 0x1E5FA},
});

// Symbols by category, but alphabetic by property.
constexpr auto enclosed_letters = std::to_array<Range>(
    {{0x24B6, 0x24E9}, {0x1F130, 0x1F149}, {0x1F150, 0x1F169}, {0x1F170, 0x1F189}});

constexpr auto white_space = std::to_array<Range>({
    {0x09, 0x0D},
    {0x20, 0x20},
    {0x85, 0x85},
    {0xA0, 0xA0},
    {0x1680, 0x1680},
    {0x2000, 0x200A},
    {0x2028, 0x2029},
    {0x202F, 0x202F},
    {0x205F, 0x205F},
    {0x3000, 0x3000},
});

bool is_ascii(char byte) {
  return (byte & 0x80) == 0;
}

/// Empty for a character that needs none.
std::string_view stand_in(char32_t code_point) {
  if (code_point == 0x180E) return "\u200B";  // White space before Unicode 6.3, and to PCRE2.
  if (contains(new_letters, code_point)) return code_point <= 0xFFFF ? "\uA500" : "\U00010000";
  if (contains(new_numbers, code_point)) return "\U000104A0";
  return {};
}

using CodePoints = std::vector<utf8proc_int32_t>;

CodePoints decompose(std::string_view text) {
  CodePoints all;
  all.reserve(text.size());
  while (!text.empty()) {
    std::array<utf8proc_int32_t, 4> parts{};  // The longest canonical decomposition.
    const auto count = utf8proc_decompose_char(take_character(text), parts.data(), parts.size(),
                                               UTF8PROC_DECOMPOSE, nullptr);
    TROUPE_CHECK(count > 0 && count <= std::ssize(parts));
    all.insert(all.end(), parts.begin(), parts.begin() + count);
  }
  return all;
}

int mark_class(utf8proc_int32_t code_point) {
  return utf8proc_get_property(code_point)->combining_class;
}

/// By class, keeping the order within one. utf8proc's own way is a bubble sort, which a long run
/// of marks would stall.
void sort_marks(std::span<utf8proc_int32_t> marks) {
  std::map<int, CodePoints> by_class;
  for (const utf8proc_int32_t mark : marks) by_class[mark_class(mark)].push_back(mark);
  auto out = marks.begin();
  for (const auto& [key, alike] : by_class) out = std::ranges::copy(alike, out).out;
}

void order_marks(CodePoints& all) {
  for (auto run = all.begin(); run != all.end();) {
    const auto end = std::ranges::find(run, all.end(), 0, mark_class);
    if (!std::ranges::is_sorted(run, end, {}, mark_class)) sort_marks({run, end});
    run = end == run ? end + 1 : end;
  }
}

void append_composed(CodePoints& all, std::string& out) {
  // utf8proc 2.8 takes this vowel for a final consonant and drops it, unless it comes first.
  constexpr utf8proc_int32_t hangul_o_yae = 0x11A7;
  constexpr auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  for (auto run = all.begin(); run != all.end();) {
    const auto end = std::find(run + 1, all.end(), hangul_o_yae);
    const auto count = utf8proc_normalize_utf32(&*run, end - run, options);
    for (const utf8proc_int32_t code_point : std::span(run, count)) out += to_utf8(code_point);
    run = end;
  }
}

}  // namespace

bool contains(std::span<const Range> sorted, char32_t code_point) {
  const auto range = std::ranges::lower_bound(sorted, code_point, {}, &Range::last);
  return range != sorted.end() && range->first <= code_point;
}

bool is_white_space(char32_t code_point) {
  return contains(white_space, code_point);
}

std::string_view without_leading_space(std::string_view text) {
  while (!text.empty() && is_white_space(first_character(text).code_point)) {
    text.remove_prefix(first_character(text).size);
  }
  return text;
}

std::string_view without_final_space(std::string_view text) {
  while (!text.empty() && is_white_space(last_character(text).code_point)) {
    text.remove_suffix(last_character(text).size);
  }
  return text;
}

bool is_word_character(char32_t code_point) {
  const std::string_view category = utf8proc_category_string(code_point);
  const bool joiner = code_point == 0x200C || code_point == 0x200D;
  return category[0] == 'L' || category[0] == 'M' || category == "Nd" || category == "Nl" ||
         category == "Pc" || joiner || contains(new_letters, code_point) ||
         contains(enclosed_letters, code_point);
}

std::string to_nfc(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  while (true) {
    const std::size_t ascii = std::ranges::find_if_not(text, is_ascii) - text.begin();
    if (ascii == text.size()) break;
    const std::size_t start = ascii == 0 ? 0 : ascii - 1;  // An ASCII letter may take an accent.
    const std::size_t end =
        std::ranges::find_if(text.begin() + ascii, text.end(), is_ascii) - text.begin();
    out += text.substr(0, start);
    CodePoints run = decompose(text.substr(start, end - start));
    order_marks(run);
    append_composed(run, out);
    text.remove_prefix(end);
  }
  out += text;
  return out;
}

std::string to_nfd(std::string_view text) {
  if (std::ranges::all_of(text, is_ascii)) return std::string(text);
  CodePoints all = decompose(text);
  order_marks(all);
  std::string out;
  for (const utf8proc_int32_t code_point : all) out += to_utf8(code_point);
  return out;
}

std::string to_lowercase(std::string_view text) {
  constexpr char32_t dotted_capital_i = 0x130;  // The only one that becomes two.
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const char32_t code_point = take_character(text);
    out += code_point == dotted_capital_i ? "i\u0307" : to_utf8(utf8proc_tolower(code_point));
  }
  return out;
}

std::optional<std::string> with_stand_ins(std::string_view text) {
  std::optional<std::string> changed;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (static_cast<unsigned char>(text[at]) < 0xE1) continue;  // All lie above U+1000.
    const std::string_view other = stand_in(first_character(text.substr(at)).code_point);
    if (other.empty()) continue;
    if (!changed) changed.emplace(text);
    other.copy(changed->data() + at, other.size());
  }
  return changed;
}

}  // namespace troupe::tokenizing
