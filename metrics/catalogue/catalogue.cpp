#include "metrics/catalogue/catalogue.hpp"

#include "core/support/check.hpp"
#include "metrics/catalogue/rows.hpp"

namespace troupe {
namespace {

std::vector<MetricSpec> all_rows() {
  std::vector<MetricSpec> rows;
  for (const auto& part : {vllm_counts_rows(), vllm_histograms_rows(), feature_rows(),
                           engine_rows(), account_rows(), server_rows()}) {
    for (const MetricSpec& spec : part) {
      TROUPE_CHECK(static_cast<std::size_t>(spec.id) == rows.size());
      rows.push_back(spec);
    }
  }
  return rows;
}

}  // namespace

std::span<const MetricSpec> catalogue() {
  static const std::vector<MetricSpec> rows = all_rows();
  return rows;
}

}  // namespace troupe
