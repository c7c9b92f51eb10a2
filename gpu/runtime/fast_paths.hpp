// Decides which fast paths serve. An op with a fast path also has a simple kernel, and at start the
// two are compared on this GPU, at the model's own shapes. One failure turns a path off for good.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "gpu/cuda_backend.hpp"
#include "gpu/runtime/queue.hpp"

namespace troupe::cuda {

class FastPaths {
 public:
  FastPaths(const CudaOptions& options, int gpu, Queue& queue)
      : are_allowed_(!options.simple_kernels),
        listener_(options.on_fast_path),
        gpu_(gpu),
        queue_(queue) {}

  /// Runs `compare`, unless the path is off or has passed at this `shape`, a few words for the log.
  /// `compare` runs both kernels, and throws a std::exception if the fast one fails or differs. The
  /// memory that it frees must have no work pending. Throws a SetupError if the GPU is lost.
  void check(std::string_view path, const std::string& shape, const std::function<void()>& compare);

  /// Whether it has been checked and has never failed. Ask for each op, since a later check may
  /// fail. All checks must come before the first graph is recorded.
  bool serves(std::string_view path) const;

 private:
  void report(std::string_view path, FastPathVerdict::Kind kind, std::string detail);

  bool are_allowed_;
  std::function<void(const FastPathVerdict&)> listener_;
  int gpu_;
  Queue& queue_;
  std::map<std::string, bool, std::less<>> serves_;
  std::set<std::pair<std::string, std::string>> checked_;  ///< Paths and shapes.
};

/// Throws unless each row of `fast` is within `tolerance` of that of `simple`, as the norm of their
/// difference over the norm of the simple row. Rows are `width` long. NaN never passes.
void require_close(std::span<const float> fast, std::span<const float> simple, int width,
                   double tolerance);

}  // namespace troupe::cuda
