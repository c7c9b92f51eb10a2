// A LoRA adapter, as one load of it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace troupe {

struct AdapterWeights;

/// It never changes, and lasts while any request uses it.
struct Adapter {
  std::uint64_t id = 0;  ///< Above 0, and new for each load, even of the same name and path.
  std::string name;
  std::string path;
  std::string digest;  ///< Of its files, in hex.
  std::shared_ptr<const AdapterWeights> weights;

  /// That of a reply which it helped to write, on a server whose own is `base`.
  std::string fingerprint_on(const std::string& base) const {
    return base.empty() ? base : base + '-' + digest.substr(0, 16);
  }
};

using AdapterPtr = std::shared_ptr<const Adapter>;

}  // namespace troupe
