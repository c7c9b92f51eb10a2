#include "api/routes/load_header.hpp"

#include <boost/algorithm/string/predicate.hpp>
#include <fmt/core.h>

namespace troupe {

std::optional<std::string> load_header(std::string_view format, const Gauges& gauges) {
  constexpr const char* as_text =
      "TEXT named_metrics.kv_cache_usage_perc={}, named_metrics.num_requests_waiting={}, "
      "named_metrics.num_requests_preempted={}";
  constexpr const char* as_json =
      R"(JSON {{"named_metrics": {{"kv_cache_usage_perc": {}, "num_requests_waiting": {}, "num_requests_preempted": {}}}}})";
  const bool is_text = boost::iequals(format, "TEXT");
  if (!is_text && !boost::iequals(format, "JSON")) return std::nullopt;
  return fmt::format(fmt::runtime(is_text ? as_text : as_json), gauges.kv.fraction(),
                     gauges.waiting, gauges.preempted);
}

}  // namespace troupe
