#include "text/tokenizing/bert_text.hpp"

#include <array>

#include <utf8proc.h>

#include "core/support/utf8.hpp"
#include "text/tokenizing/unicode.hpp"

namespace troupe::tokenizing {
namespace {

// The reference has the categories of Unicode 8. Whatever these ranges hold of each came later.
constexpr auto later_formats = std::to_array<Range>({{0x890, 0x8E2}, {0x110CD, 0x1343F}});
constexpr auto later_marks = std::to_array<Range>({
    {0x7FD, 0x7FD},     {0x898, 0x8E1},     {0x9FE, 0x9FE},     {0xAFA, 0xAFF},
    {0xB55, 0xB55},     {0xC04, 0xC3C},     {0xD00, 0xD00},     {0xD3B, 0xD3C},
    {0xD81, 0xD81},     {0xEBA, 0xEBA},     {0xECE, 0xECE},     {0x180F, 0x1886},
    {0x1ABF, 0x1ACE},   {0x1DF6, 0x1DFB},   {0xA82C, 0xA82C},   {0xA8C5, 0xA8C5},
    {0xA8FF, 0xA8FF},   {0xA9BD, 0xA9BD},   {0x10D24, 0x10F85}, {0x11070, 0x11074},
    {0x110C2, 0x110C2}, {0x111C9, 0x111C9}, {0x111CF, 0x111CF}, {0x1123E, 0x11241},
    {0x1133B, 0x1133B}, {0x11438, 0x1145E}, {0x1182F, 0x13455}, {0x16F4F, 0x16F4F},
    {0x16FE4, 0x16FE4}, {0x1CF00, 0x1CF46}, {0x1E000, 0x1E4EF}, {0x1E944, 0x1E94A},
});
constexpr auto later_punctuation = std::to_array<Range>({
    {0x61D, 0x61D},
    {0x9FD, 0xA76},
    {0xC77, 0xC84},
    {0x1B7D, 0x1B7E},
    {0x2E43, 0x2E5D},
    {0x10EAD, 0x10F89},
    {0x1144B, 0x1145D},
    {0x11660, 0x116B9},
    {0x1183B, 0x11FFF},
    {0x12FF1, 0x12FF2},
    {0x16E97, 0x16FE2},
    {0x1E95E, 0x1E95F},
});
// And these have since left their categories.
constexpr char32_t former_mark = 0x1734;
constexpr auto former_punctuation = std::to_array<Range>({{0x166D, 0x166D}, {0x111C9, 0x111C9}});

constexpr auto ascii_punctuation =
    std::to_array<Range>({{'!', '/'}, {':', '@'}, {'[', '`'}, {'{', '~'}});

constexpr auto ideographs = std::to_array<Range>({
    {0x3400, 0x4DBF},
    {0x4E00, 0x9FFF},
    {0xF900, 0xFAFF},
    {0x20000, 0x2A6DF},
    {0x2A700, 0x2B81F},
    {0x2B920, 0x2CEAF},
    {0x2F800, 0x2FA1F},
});

bool is_dropped(char32_t code_point) {
  if (code_point == '\t' || code_point == '\n' || code_point == '\r') return false;
  const utf8proc_category_t category = utf8proc_category(code_point);
  return code_point == 0xFFFD || category == UTF8PROC_CATEGORY_CC ||
         category == UTF8PROC_CATEGORY_CO ||
         (category == UTF8PROC_CATEGORY_CF && !contains(later_formats, code_point));
}

bool is_accent(char32_t code_point) {
  return code_point == former_mark || (utf8proc_category(code_point) == UTF8PROC_CATEGORY_MN &&
                                       !contains(later_marks, code_point));
}

std::string without_accents(std::string_view text) {
  const std::string decomposed = to_nfd(text);
  std::string out;
  for (std::string_view rest = decomposed; !rest.empty();) {
    const Utf8Character character = first_character(rest);
    if (!is_accent(character.code_point)) out += rest.substr(0, character.size);
    rest.remove_prefix(character.size);
  }
  return out;
}

}  // namespace

BertNormalizer::BertNormalizer(const Spec& spec)
    : cleans_(spec["clean_text"].flag(true)),
      parts_ideographs_(spec["handle_chinese_chars"].flag(true)),
      lowers_(spec["lowercase"].flag(true)),
      strips_accents_(spec["strip_accents"].flag(lowers_)) {}

std::string BertNormalizer::operator()(std::string_view text) const {
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const auto [status, size, code_point] = first_character(text);
    const std::string_view character = text.substr(0, size);
    text.remove_prefix(size);
    if (cleans_ && is_dropped(code_point)) continue;
    if (cleans_ && is_white_space(code_point)) {
      out += ' ';
    } else if (parts_ideographs_ && contains(ideographs, code_point)) {
      out.append(1, ' ').append(character).append(1, ' ');
    } else {
      out += character;
    }
  }
  if (strips_accents_) out = without_accents(out);
  return lowers_ ? to_lowercase(out) : out;
}

bool is_bert_punctuation(char32_t code_point) {
  if (code_point < 0x80) return contains(ascii_punctuation, code_point);
  return contains(former_punctuation, code_point) ||
         (utf8proc_category_string(code_point)[0] == 'P' &&
          !contains(later_punctuation, code_point));
}

}  // namespace troupe::tokenizing
