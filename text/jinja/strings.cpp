#include "text/jinja/strings.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include <utf8proc.h>

#include "core/support/utf8.hpp"
#include "text/jinja/error.hpp"

namespace troupe::jinja {
namespace {

utf8proc_category_t category(char32_t character) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(character));
}

bool has_case(char32_t character) {
  return category(character) >= UTF8PROC_CATEGORY_LU && category(character) <= UTF8PROC_CATEGORY_LT;
}

bool is_line_break(char32_t character) {
  return std::u32string_view(U"\n\v\f\r\x1c\x1d\x1e\x85\u2028\u2029").find(character) != npos;
}

template <class Predicate>
std::string_view strip_if(std::string_view text, Side side, Predicate strips) {
  while (side != Side::right && !text.empty() && strips(first_character(text).code_point)) {
    text.remove_prefix(first_character(text).size);
  }
  while (side != Side::left && !text.empty() && strips(last_character(text).code_point)) {
    text.remove_suffix(last_character(text).size);
  }
  return text;
}

/// Removes the word at one side of `text`, and the space beside it.
std::string_view take_word(std::string_view& text, Side from) {
  const auto rest = strip_if(text, from, [](char32_t character) { return !is_space(character); });
  const auto word = text.substr(from == Side::left ? 0 : rest.size(), text.size() - rest.size());
  text = strip_space(rest, from);
  return word;
}

void split_words(SequenceBuilder& pieces, std::string_view text, std::int64_t max_splits,
                 Side from) {
  text = strip_space(text, from);
  while (!text.empty() && pieces.size() != max_splits) pieces.add(take_word(text, from));
  if (!text.empty()) pieces.add(text);
}

bool starts_word(Casing casing, char32_t previous) {
  if (casing == Casing::title) return !has_case(previous);
  return casing == Casing::spaced_title &&
         (is_space(previous) || std::u32string_view(U"-({[<").find(previous) != npos);
}

std::string to_upper(char32_t character) {
  return character == U'ß' ? "SS" : to_utf8(utf8proc_toupper(character));
}

std::string to_title(char32_t character) {
  return character == U'ß' ? "Ss" : to_utf8(utf8proc_totitle(character));
}

std::string to_lower(char32_t character, char32_t previous, std::string_view rest) {
  if (character == U'İ') return "i\u0307";
  const bool final_sigma =
      character == U'Σ' && has_case(previous) && (rest.empty() || !has_case(take_character(rest)));
  return final_sigma ? "ς" : to_utf8(utf8proc_tolower(character));
}

}  // namespace

bool is_space(char32_t character) {
  if (character <= ' ') return character >= 0x1C || (character >= '\t' && character <= '\r');
  return character >= 0x85 &&
         (is_line_break(character) || category(character) == UTF8PROC_CATEGORY_ZS);
}

bool is_letter(char32_t character) {
  return category(character) >= UTF8PROC_CATEGORY_LU && category(character) <= UTF8PROC_CATEGORY_LO;
}

bool is_digit(char32_t character) {
  return category(character) == UTF8PROC_CATEGORY_ND;
}

bool is_printable(char32_t character) {
  // Unassigned characters come first among the categories, and separators and controls last.
  return character == ' ' || (category(character) != UTF8PROC_CATEGORY_CN &&
                              category(character) < UTF8PROC_CATEGORY_ZS);
}

bool has_casing(Heap& heap, std::string_view text, Casing casing) {
  heap.charge_steps(text.size());
  const auto wanted = casing == Casing::lower ? UTF8PROC_CATEGORY_LL : UTF8PROC_CATEGORY_LU;
  bool found = false;
  while (!text.empty()) {
    const char32_t character = take_character(text);
    if (!has_case(character)) continue;
    if (category(character) != wanted) return false;
    found = true;
  }
  return found;
}

std::int64_t character_count(Heap& heap, std::string_view text) {
  heap.charge_scan(text.size());
  return static_cast<std::int64_t>(count_character_starts(text));
}

std::string_view skip_characters(Heap& heap, std::string_view text, std::int64_t count) {
  std::size_t offset = 0;
  for (; offset < text.size(); ++offset) {
    if (starts_character(text[offset]) && count-- <= 0) break;
  }
  heap.charge_scan(offset);
  return text.substr(offset);
}

std::string_view strip_space(std::string_view text, Side side) {
  return strip_if(text, side, is_space);
}

std::string_view strip(Heap& heap, std::string_view text, Side side,
                       std::optional<std::string_view> characters) {
  return strip_if(text, side, [&](char32_t character) {
    heap.charge_steps(1);
    if (!characters) return is_space(character);
    return search(heap, *characters, to_utf8(character), Side::left) != npos;
  });
}

std::size_t search(Heap& heap, std::string_view text, std::string_view part, Side from) {
  if (part.size() > text.size()) return npos;
  if (part.empty()) return from == Side::left ? 0 : text.size();
  if (from == Side::left) {
    // Unlike std::string_view::find, memmem is linear on any input.
    const void* match = memmem(text.data(), text.size(), part.data(), part.size());
    const std::size_t offset = match ? static_cast<const char*>(match) - text.data() : npos;
    heap.charge_scan(std::min(offset, text.size()) + part.size());
    return offset;
  }
  for (std::size_t end = text.size(); end >= part.size(); --end) {
    heap.charge_scan(part.size());
    if (text.substr(0, end).ends_with(part)) return end - part.size();
  }
  return npos;
}

Sequence split(Heap& heap, std::string_view text, std::optional<std::string_view> separator,
               std::int64_t max_splits, Side from) {
  SequenceBuilder pieces(heap);
  if (separator) {
    if (separator->empty()) fail("the separator is empty");
    while (pieces.size() != max_splits) {
      const std::size_t offset = search(heap, text, *separator, from);
      if (offset == npos) break;
      const std::string_view before = text.substr(0, offset);
      const std::string_view after = text.substr(offset + separator->size());
      pieces.add(from == Side::left ? before : after);
      text = from == Side::left ? after : before;
    }
    pieces.add(text);
  } else {
    heap.charge_steps(text.size());
    split_words(pieces, text, max_splits, from);
  }
  const Sequence found = pieces.finish();
  return from == Side::left ? found : found.slice(found.size() - 1, -1, found.size());
}

Sequence split_lines(Heap& heap, std::string_view text, bool keep_ends) {
  heap.charge_steps(text.size());
  SequenceBuilder lines(heap);
  while (!text.empty()) {
    const auto end = strip_if(text, Side::left, [](char32_t c) { return !is_line_break(c); });
    const auto rest = skip_characters(heap, end, end.starts_with("\r\n") ? 2 : 1);
    lines.add(text.substr(0, text.size() - (keep_ends ? rest : end).size()));
    text = rest;
  }
  return lines.finish();
}

std::string_view replace(Heap& heap, std::string_view text, std::string_view old_part,
                         std::string_view new_part, std::int64_t max_count) {
  TextBuilder out(heap);
  std::int64_t count = 0;
  for (; count != max_count; ++count) {
    std::size_t offset = search(heap, text, old_part, Side::left);
    // The empty string occurs once between any two characters.
    if (old_part.empty() && count > 0) offset = text.empty() ? npos : first_character(text).size;
    if (offset == npos) break;
    out << text.substr(0, offset) << new_part;
    text.remove_prefix(offset + old_part.size());
  }
  return count == 0 ? text : (out << text).finish();
}

std::string_view repeat(Heap& heap, std::string_view text, std::int64_t count) {
  if (count <= 0 || text.empty()) return {};
  // Checking the count first keeps the product from overflowing.
  heap.check_text_size(count);
  heap.check_text_size(count * text.size());
  TextBuilder out(heap);
  for (std::int64_t i = 0; i < count; ++i) out << text;
  return out.finish();
}

std::string_view change_case(Heap& heap, std::string_view text, Casing casing) {
  TextBuilder out(heap);
  bool word_start = casing != Casing::lower;
  for (char32_t previous = 0; !text.empty(); word_start = starts_word(casing, previous)) {
    const char32_t character = take_character(text);
    if (casing == Casing::upper || (word_start && casing == Casing::spaced_title)) {
      out << to_upper(character);
    } else {
      out << (word_start ? to_title(character) : to_lower(character, previous, text));
    }
    previous = character;
  }
  return out.finish();
}

String escape(Heap& heap, const String& string) {
  if (string.markup) return string;
  static constexpr std::string_view special = "&<>\"'";
  static constexpr std::array entities = {"&amp;", "&lt;", "&gt;", "&#34;", "&#39;"};
  TextBuilder out(heap);
  for (const char byte : string.text) {
    if (const std::size_t index = special.find(byte); index != npos) {
      out << entities[index];
    } else {
      out << byte;
    }
  }
  return {.text = out.finish(), .markup = true};
}

}  // namespace troupe::jinja
