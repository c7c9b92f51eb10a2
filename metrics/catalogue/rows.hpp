// The parts of the catalogue, in its order.
#pragma once

#include <vector>

#include "metrics/catalogue/catalogue.hpp"

namespace troupe {

std::vector<MetricSpec> vllm_counts_rows();
std::vector<MetricSpec> vllm_histograms_rows();
std::vector<MetricSpec> feature_rows();
std::vector<MetricSpec> engine_rows();
std::vector<MetricSpec> account_rows();
std::vector<MetricSpec> server_rows();

}  // namespace troupe
