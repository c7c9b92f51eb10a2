// JSON into values, and values into JSON text as Python's `json.dumps` writes it.
#pragma once

#include <optional>
#include <string_view>

#include "text/jinja/value.hpp"

namespace troupe::jinja {

struct JsonStyle {
  std::optional<std::string_view> indent;  ///< Absent for a single line.
  std::string_view item_separator;
  std::string_view key_separator;
  bool sort_keys = false;
  bool ensure_ascii = false;
};

/// Copies into the heap. Throws JsonError for a fault in the text.
Value read_json(Heap& heap, std::string_view text);

std::string_view to_json(Heap& heap, const Value& value, const JsonStyle& style);

}  // namespace troupe::jinja
