// The reply of GET /history. docs/json-routes.md defines its fields.
#pragma once

#include <string>

#include "metrics/history/calendar.hpp"
#include "metrics/history/history.hpp"
#include "metrics/tenant_label.hpp"

namespace troupe {

struct HistoryView {
  Calendar calendar;
  MaySee may_see;
  bool has_points = true;  ///< Or only their total.
};

std::string history_json(const HistoryWindow& window, const HistoryView& view);

}  // namespace troupe
