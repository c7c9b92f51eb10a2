// A metrics snapshot as the text that Prometheus scrapes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "metrics/snapshot.hpp"

namespace troupe {

enum class TextFormat : std::uint8_t {
  classic,       ///< Prometheus's own, version 0.0.4.
  open_metrics,  ///< Version 1.0.0, which alone has exemplars.
};

std::string_view content_type_of(TextFormat format);

std::string metrics_text(const MetricsSnapshot& snapshot, TextFormat format = TextFormat::classic);

}  // namespace troupe
