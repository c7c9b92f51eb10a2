// Prints measurements, and writes each as a line of JSON.
#pragma once

#include <algorithm>
#include <chrono>
#include <fstream>
#include <string>
#include <vector>

#include <boost/json/object.hpp>
#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "gpu/cuda_backend.hpp"

namespace troupe::test {

class Report {
 public:
  explicit Report(const std::string& path) : figures_(path) {
    if (!figures_) throw SetupError(fmt::format("{} cannot be written", path));
  }

  /// gpu-check's summary repeats the lines that start with a star.
  void add(const boost::json::object& figure, const std::string& text, bool is_headline) {
    fmt::print("{} {}: {}\n", is_headline ? '*' : ' ', figure.at("name").as_string().c_str(), text);
    figures_ << to_json_text(figure) << '\n' << std::flush;
  }

  void note(const FastPathVerdict& verdict) {
    if (verdict.kind != FastPathVerdict::Kind::failed) return;
    fmt::print("* the fast path {} FAILED: {}\n", verdict.path, verdict.detail);
    has_failure_ = true;
  }

  bool has_failure() const { return has_failure_; }

 private:
  std::ofstream figures_;
  bool has_failure_ = false;
};

/// `run` must wait for the GPU.
template <class Run>
double median_seconds(int rounds, const Run& run) {
  std::vector<double> seconds(rounds);
  for (double& each : seconds) {
    const auto start = std::chrono::steady_clock::now();
    run();
    each = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

}  // namespace troupe::test
