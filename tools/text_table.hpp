// Sets a table in columns, for a terminal.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "core/support/utf8.hpp"

namespace troupe {

using TableRow = std::vector<std::string>;

/// `alignments` has a `<` or a `>` for each column.
inline std::string table_text(const std::vector<TableRow>& rows, std::string_view alignments) {
  std::vector<std::size_t> widths(alignments.size());
  for (const TableRow& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], count_characters(row[i]));
  }
  std::string text;
  for (const TableRow& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - count_characters(row[i]), ' ');
      text += i == 0 ? "  " : "   ";
      text += alignments[i] == '<' ? row[i] + padding : padding + row[i];
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace troupe
