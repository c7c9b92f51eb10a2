#include "text/tokenizing/character_map.hpp"

#include <algorithm>
#include <cstring>

#include <boost/archive/iterators/binary_from_base64.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <utf8proc.h>

#include "core/support/utf8.hpp"

namespace troupe::tokenizing {
namespace {

std::string from_base64(const Spec& spec) {
  namespace iterators = boost::archive::iterators;
  using Bytes = iterators::transform_width<iterators::binary_from_base64<const char*>, 8, 6>;
  const std::string_view text = spec.string();
  if (text.size() % 4 != 0) spec.fail("is not base64");
  const std::size_t num_digits = text.find_last_not_of('=') + 1;
  try {
    std::string bytes(Bytes(text.begin()), Bytes(text.end()));
    bytes.resize(num_digits * 6 / 8);
    return bytes;
  } catch (const iterators::dataflow_exception&) {
    spec.fail("is not base64");
  }
}

// The fields of a unit of the double array. A leaf has its top bit set, and the rest is its value.
constexpr std::uint32_t leaf_bit = 1U << 31;

std::uint32_t unit_label(std::uint32_t unit) {
  return unit & (leaf_bit | 0xFF);
}

bool unit_ends_key(std::uint32_t unit) {
  return (unit & (1U << 8)) != 0;
}

std::uint32_t unit_offset(std::uint32_t unit) {
  return (unit >> 10) << ((unit & (1U << 9)) != 0 ? 8 : 0);
}

}  // namespace

CharacterMap::CharacterMap(const Spec& spec) {
  if (!spec.present() || spec.string().empty()) return;
  const std::string bytes = from_base64(spec);  // The trie's size, the trie, the replacements.
  std::uint32_t trie_bytes = 0;
  constexpr std::size_t unit_bytes = sizeof trie_bytes;
  if (bytes.size() >= unit_bytes) std::memcpy(&trie_bytes, bytes.data(), unit_bytes);
  if (trie_bytes == 0 || trie_bytes % unit_bytes != 0 || trie_bytes > bytes.size() - unit_bytes)
    spec.fail("is damaged: its trie does not fit it");
  units_.resize(trie_bytes / unit_bytes);
  std::memcpy(units_.data(), bytes.data() + unit_bytes, trie_bytes);
  replacements_ = bytes.substr(unit_bytes + trie_bytes);
  if (!is_valid_utf8(replacements_)) spec.fail("is damaged: its replacements are not UTF-8");
}

std::string CharacterMap::operator()(std::string_view text) const {
  std::string out;
  out.reserve(text.size());
  std::size_t start = 0;
  utf8proc_int32_t state = 0;
  char32_t previous = 0;
  for (std::size_t at = 0; at < text.size();) {
    const Utf8Character character = first_character(text.substr(at));
    if (at > 0 && utf8proc_grapheme_break_stateful(previous, character.code_point, &state)) {
      append_cluster(text.substr(start, at - start), out);
      start = at;
    }
    previous = character.code_point;
    at += character.size;
  }
  append_cluster(text.substr(start), out);
  return out;
}

std::size_t CharacterMap::max_replacement_bytes() const {
  std::size_t longest = 0;
  for (std::size_t at = 0; at < replacements_.size();) {
    const std::size_t size = std::strlen(&replacements_[at]);
    longest = std::max(longest, size);
    at += size + 1;
  }
  return longest;
}

/// The reference looks up a short grapheme cluster whole, and any other a character at a time.
void CharacterMap::append_cluster(std::string_view cluster, std::string& out) const {
  constexpr std::size_t max_whole_bytes = 5;
  if (const auto whole = cluster.size() <= max_whole_bytes ? replacement(cluster) : std::nullopt) {
    out += *whole;
    return;
  }
  while (!cluster.empty()) {
    const std::string_view character = cluster.substr(0, first_character(cluster).size);
    out += replacement(character).value_or(character);
    cluster.remove_prefix(character.size());
  }
}

std::optional<std::string_view> CharacterMap::replacement(std::string_view text) const {
  if (units_.empty()) return std::nullopt;
  std::size_t node = unit_offset(units_[0]);
  for (const unsigned char byte : text) {
    node ^= byte;
    if (byte == 0 || node >= units_.size() || unit_label(units_[node]) != byte) break;
    const std::uint32_t unit = units_[node];
    node ^= unit_offset(unit);
    if (!unit_ends_key(unit) || node >= units_.size()) continue;
    const std::size_t start = units_[node] & ~leaf_bit;
    if (start >= replacements_.size() || !starts_character(replacements_[start])) break;
    return &replacements_[start];
  }
  return std::nullopt;
}

}  // namespace troupe::tokenizing
