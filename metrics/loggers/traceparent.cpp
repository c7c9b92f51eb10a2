#include "metrics/loggers/traceparent.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <ranges>
#include <set>

#include "metrics/random_bytes.hpp"

namespace troupe {
namespace {

constexpr std::string_view hex_digits = "0123456789abcdef";
/// Version, trace, span and flags. Each x is a digit.
constexpr std::string_view shape = "xx-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-xx";

bool has_shape(std::string_view header) {
  if (header.size() < shape.size() || header.starts_with("ff")) return false;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const std::string_view allowed = shape[i] == 'x' ? hex_digits : "-";
    if (allowed.find(header[i]) == std::string_view::npos) return false;
  }
  // Later versions may add fields.
  return header.size() == shape.size() ||
         (!header.starts_with("00") && header[shape.size()] == '-');
}

std::string from_hex(std::string_view digits) {
  std::string bytes;
  for (std::size_t i = 0; i < digits.size(); i += 2)
    bytes += static_cast<char>(hex_digits.find(digits[i]) * 16 + hex_digits.find(digits[i + 1]));
  return bytes;
}

bool is_zero(std::string_view bytes) {
  return bytes.find_first_not_of('\0') == std::string_view::npos;
}

bool is_state_entry(std::string_view key, std::string_view value) {
  constexpr std::string_view marks = "_-*/@";
  const auto is_in_key = [&](char each) {
    return (each >= 'a' && each <= 'z') || (each >= '0' && each <= '9') ||
           marks.find(each) != std::string_view::npos;
  };
  const auto is_in_value = [](char each) { return each >= ' ' && each <= '~' && each != '='; };
  return !key.empty() && !value.empty() && std::max(key.size(), value.size()) <= 256 &&
         marks.find(key[0]) == std::string_view::npos && std::ranges::all_of(key, is_in_key) &&
         std::ranges::all_of(value, is_in_value);
}

std::string parse_tracestate(std::string_view header) {
  constexpr std::size_t max_entries = 32;
  std::string state;
  std::set<std::string_view> keys;
  for (const auto part : std::views::split(header, ',')) {
    std::string_view entry(part.begin(), part.end());
    entry.remove_prefix(std::min(entry.find_first_not_of(" \t"), entry.size()));
    entry = entry.substr(0, entry.find_last_not_of(" \t") + 1);
    if (entry.empty()) continue;
    const std::string_view key = entry.substr(0, entry.find('='));
    if (key == entry || !is_state_entry(key, entry.substr(key.size() + 1))) return {};
    if (!keys.insert(key).second || keys.size() > max_entries) return {};
    state.append(state.empty() ? "" : ",").append(entry);
  }
  return state;
}

}  // namespace

std::optional<TraceParent> parse_traceparent(std::string_view header, std::string_view tracestate) {
  if (!has_shape(header)) return std::nullopt;
  TraceParent parent{.trace_id = from_hex(header.substr(3, 32)),
                     .span_id = from_hex(header.substr(36, 16)),
                     .is_sampled = (from_hex(header.substr(53, 2))[0] & 1) != 0,
                     .state = parse_tracestate(tracestate)};
  if (is_zero(parent.trace_id) || is_zero(parent.span_id)) return std::nullopt;
  return parent;
}

TraceParent trace_of(std::string_view id, TimePoint arrival, std::string_view traceparent,
                     std::string_view tracestate) {
  if (auto caller = parse_traceparent(traceparent, tracestate)) return std::move(*caller);
  static const std::array salts{random_bytes(16), random_bytes(16)};
  const std::string name =
      std::to_string(arrival.time_since_epoch().count()).append(" ").append(id);
  TraceParent own;
  for (const std::string& salt : salts) {
    const std::uint64_t hash = std::hash<std::string>{}(salt + name);
    for (int shift = 0; shift < 64; shift += 8) own.trace_id += static_cast<char>(hash >> shift);
  }
  return own;
}

}  // namespace troupe
