// Sums up all that can change a token, other than the request and its seed.
#pragma once

#include <future>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "actors/engine_options.hpp"
#include "core/intake/validation.hpp"
#include "metrics/stat_logger.hpp"
#include "model/checkpoint/model_folder.hpp"

namespace troupe {

class Fingerprint {
 public:
  /// It starts out with the build of this program.
  Fingerprint();
  /// Goes on from the `digests` of another.
  explicit Fingerprint(std::string digests) : digests_(std::move(digests)) {}

  /// Reads every byte of the weights on a thread of its own, beside whoever loads them. It must
  /// come before they are opened, so that `finish` notices any change since.
  void add_weights(const ModelFolder& folder);
  void add(std::string_view name, std::string_view value);
  /// The types, the hardware, the ranks, the context and the sampling defaults.
  void add_settings(const EngineOptions& options, const EngineInfo& info,
                    const RequestPolicy& policy, int asked_length);

  /// Before `finish`, of all but the weights.
  const std::string& digests() const { return digests_; }
  /// Throws SetupError if a file of the weights has been written to or replaced.
  void require_unchanged_weights() const;
  /// Waits for the weights. Throws SetupError if they could not be read, or have changed.
  std::string finish();

 private:
  std::string digests_;
  std::vector<std::shared_ptr<const File>> files_;
  std::future<std::string> weights_;
  std::jthread reader_;
};

}  // namespace troupe
