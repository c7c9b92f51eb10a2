#include "metrics/log_fields.hpp"

#include <boost/json/value.hpp>
#include <spdlog/spdlog.h>

#include "core/support/json.hpp"
#include "core/support/utf8.hpp"

namespace troupe {

void log_with_fields(spdlog::level::level_enum level, std::string_view message,
                     const boost::json::object& fields) {
  if (!spdlog::should_log(level)) return;
  const auto logger = spdlog::get(fields_logger_name);
  if (!logger) return spdlog::log(level, "{}", message);
  constexpr std::size_t max_string_bytes = 256;
  boost::json::object line;
  line["message"] = to_valid_utf8(message);
  for (const auto& field : fields) {
    if (const auto* text = field.value().if_string()) {
      line[field.key()] = to_valid_utf8(first_bytes(*text, max_string_bytes));
    } else {
      line[field.key()] = field.value();
    }
  }
  const std::string text = to_json_text(std::move(line));
  logger->log(level, "{}", std::string_view(text).substr(1, text.size() - 2));
}

}  // namespace troupe
