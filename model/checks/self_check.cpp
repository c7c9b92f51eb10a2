#include "model/checks/self_check.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <optional>
#include <stdexcept>

#include <fmt/core.h>

#include "core/error.hpp"
#include "model/checks/trial.hpp"

namespace troupe {
namespace {

using checks::Rows;

/// For float32 sums in another order. It is too little to let one of 1000 ids pass for the next.
constexpr double least_tolerance = 2e-4;
/// More for what is read from an 8-bit cache. Rounding its keys and values moves a result by up to
/// half of this in real shapes, and a wrong code or scale by far more.
constexpr double fp8_tolerance = 4 * rounding_of(DType::fp8);

/// A device with every trial loaded.
class Examinee {
 public:
  Examinee(Device& device, const ModelConfig& config, bool tries_adapters) : probe_(device) {
    using namespace checks;
    // Sampling is first, so that no model changes its inputs: a draw beside a boundary could go
    // either way.
    for (AddTrials* add :
         {add_sampling_trials, add_row_trials, add_attention_trials, add_expert_trials,
          add_state_trials, add_coded_trials, add_pooling_trials}) {
      add(config, probe_, trials_);
    }
    if (tries_adapters) add_adapter_trials(config, probe_, trials_);
    probe_.reserve();
  }

  /// Sampling is last, since it takes its inputs through ops that the others try.
  std::vector<checks::Check> list_checks() {
    std::vector<checks::Check> all;
    for (const auto& trial : trials_) std::ranges::move(trial->checks(), std::back_inserter(all));
    all.push_back({"replay", 16, [this] { return replay(); }, true});
    std::ranges::rotate(all, all.begin() + 1);
    return all;
  }

 private:
  /// The graph is recorded on one batch and replayed on another.
  Rows replay() {
    Device& device = probe_.device;
    std::optional<Graph> graph;
    std::vector<Buffer> outputs;
    if (!device.graph_sizes().empty()) {
      probe_.upload({{2, 0}});
      device.begin_graph();
      outputs = forward();
      graph = device.end_graph();
    }
    probe_.upload({{0, checks::Trial::replayed_position}});
    if (graph) {
      device.replay(*graph);
    } else {
      outputs = forward();
    }
    Rows rows;
    rows.reserve(outputs.size());
    for (const Buffer output : outputs) rows.push_back(probe_.read(output).front());
    return rows;
  }

  std::vector<Buffer> forward() {
    std::vector<Buffer> outputs;
    for (const auto& trial : trials_)
      std::ranges::copy(trial->forward(), std::back_inserter(outputs));
    return outputs;
  }

  checks::Probe probe_;
  checks::Trials trials_;
};

void compare(const Rows& actual, const Rows& expected, double tolerance) {
  for (std::size_t row = 0; row < expected.size(); ++row) {
    double largest = 0;
    for (const double value : expected[row]) largest = std::max(largest, std::abs(value));
    for (std::size_t at = 0; at < expected[row].size(); ++at) {
      const float value = actual.at(row).at(at);
      if (std::abs(value - expected[row][at]) <= tolerance * largest) continue;
      throw std::runtime_error(
          fmt::format("value {} of row {} is {}, not {}", at, row, value, expected[row][at]));
    }
  }
}

}  // namespace

void check_device(Device& device, Device& reference, const ModelConfig& config, DType dtype,
                  bool tries_adapters) {
  Examinee tried(device, config, tries_adapters);
  Examinee trusted(reference, config, tries_adapters);
  const std::vector<checks::Check> answers = trusted.list_checks();
  const double of_cache = device.kv_dtype() == DType::fp8 ? fp8_tolerance : 0;
  for (auto answer = answers.begin();
       const auto& [op, roundings, run, reads_cache] : tried.list_checks()) {
    const Rows expected = (answer++)->run();
    try {
      compare(run(), expected,
              least_tolerance + roundings * rounding_of(dtype) + (reads_cache ? of_cache : 0));
    } catch (const std::exception& error) {
      throw SetupError(
          fmt::format("{} failed the start-up check of {}: {}; use --device cpu, and report this",
                      device.description(), op, error.what()));
    }
  }
}

}  // namespace troupe
