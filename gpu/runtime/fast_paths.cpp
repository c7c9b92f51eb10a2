#include "gpu/runtime/fast_paths.hpp"

#include <cmath>
#include <stdexcept>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/check.hpp"

namespace troupe::cuda {

void FastPaths::check(std::string_view path, const std::string& shape,
                      const std::function<void()>& compare) {
  using Kind = FastPathVerdict::Kind;
  const auto known = serves_.find(path);
  if (known != serves_.end() && !known->second) return;
  if (!are_allowed_) return report(path, Kind::forbidden, "");
  if (!checked_.emplace(path, shape).second) return;
  queue_.wait();  // An earlier fault is not this path's.
  try {
    compare();
    queue_.wait();
  } catch (const std::exception& error) {
    const std::string why = fmt::format("for {}, {}", shape, error.what());
    static_cast<void>(cudaGetLastError());  // A refused launch leaves one that does no harm.
    try {
      queue_.wait();
    } catch (const std::runtime_error&) {
      // After an illegal access, CUDA can do nothing more in this process.
      throw SetupError(
          fmt::format("the fast path {} crashed GPU {}: {}; use --simple-kernels, and report this",
                      path, gpu_, why));
    }
    return report(path, Kind::failed, why);
  }
  report(path, Kind::passed, shape);
}

bool FastPaths::serves(std::string_view path) const {
  const auto known = serves_.find(path);
  return known != serves_.end() && known->second;
}

void FastPaths::report(std::string_view path, FastPathVerdict::Kind kind, std::string detail) {
  serves_[std::string(path)] = kind == FastPathVerdict::Kind::passed;
  if (listener_) listener_({std::string(path), gpu_, kind, std::move(detail)});
}

void require_close(std::span<const float> fast, std::span<const float> simple, int width,
                   double tolerance) {
  TROUPE_CHECK(width > 0 && fast.size() == simple.size() && simple.size() % width == 0);
  for (std::size_t first = 0; first < simple.size(); first += width) {
    double errors = 0;
    double squares = 0;
    for (std::size_t at = first; at < first + width; ++at) {
      const double error = static_cast<double>(fast[at]) - simple[at];
      errors += error * error;
      squares += static_cast<double>(simple[at]) * simple[at];
    }
    if (std::isfinite(errors) && errors <= tolerance * tolerance * squares) continue;
    throw std::runtime_error(
        fmt::format("row {} differs from the simple kernel's by {:.3g} of its size, and {:.3g} is "
                    "the most allowed",
                    first / width, std::sqrt(errors / squares), tolerance));
  }
}

}  // namespace troupe::cuda
