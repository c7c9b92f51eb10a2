// The contract for loading a running engine's weights again.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

namespace troupe {

class ModelRunner;

/// The runners of one replica, in rank order.
using Ranks = std::vector<std::shared_ptr<ModelRunner>>;

struct LoadedWeights {
  std::vector<Ranks> replicas;
  std::string fingerprint;                 ///< The engine's, with these weights.
  std::map<std::string, bool> fast_paths;  ///< As in EngineInfo.
};

struct WeightSource {
  /// Loads a local checkpoint of the served model, or that of the start if `path` is empty. Where
  /// it would not fit beside the runners that serve, it is first checked in full, and then
  /// `make_room` is called to destroy them. That is empty if there are none. Throws SetupError.
  std::function<LoadedWeights(const std::string& path, const std::function<void()>& make_room,
                              const std::stop_token& stop)>
      load;
  bool is_in_host_memory = true;  ///< Where a light sleep leaves weights.
};

}  // namespace troupe
