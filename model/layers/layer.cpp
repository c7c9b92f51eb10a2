#include "model/layers/layer.hpp"

#include <variant>

#include <fmt/format.h>

#include "core/error.hpp"
#include "model/layers/kinds.hpp"

namespace troupe {
namespace {

constexpr int max_suggested_ranks = 256;

std::optional<std::string> find_indivisible(const ModelConfig& config, int num_ranks) {
  for (const Sublayer& sublayer : config.sublayers) {
    LayerFacts facts = describe_layer(sublayer.spec, config, {.size = num_ranks});
    if (facts.indivisible) return std::move(facts.indivisible);
  }
  return std::nullopt;
}

}  // namespace

LayerFacts describe_layer(const LayerSpec& spec, const ModelConfig& config, Shard shard) {
  return std::visit([&](const auto& kind) { return describe_kind(kind, config, shard); }, spec);
}

std::unique_ptr<Layer> load_layer(const LayerSpec& spec, const LayerSource& source) {
  return std::visit([&](const auto& kind) { return load_kind(kind, source); }, spec);
}

void require_divisible(const ModelConfig& config, int num_ranks) {
  const std::optional<std::string> indivisible = find_indivisible(config, num_ranks);
  if (!indivisible) return;
  std::vector<int> sizes;
  for (int size = 1; size <= max_suggested_ranks; ++size) {
    if (!find_indivisible(config, size)) sizes.push_back(size);
  }
  throw SetupError(fmt::format(
      "--tensor-parallel-size {} does not divide the model's {}; the sizes that do are {}",
      num_ranks, *indivisible, fmt::join(sizes, ", ")));
}

}  // namespace troupe
