// The adapters that an engine serves, by name.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "core/adapter.hpp"
#include "model/hub/hub.hpp"

namespace troupe {

struct AdapterTargets;

/// Any thread may call any method. A failure is a RequestError, and changes nothing.
class AdapterRegistry {
 public:
  /// No adapter may be called `model_name`.
  AdapterRegistry(AdapterTargets targets, std::string model_name, HubOptions hub);

  /// Waits for the files to be read. `path` is a folder or a name on the hub. Requests that have
  /// an earlier load of the name keep it. A later replacement or unload prevails, even if it ends
  /// first.
  AdapterPtr load(const std::string& name, const std::string& path, bool replaces);
  void unload(const std::string& name);

  /// Null if there is none.
  AdapterPtr find(std::string_view name) const;
  /// In order of name.
  std::vector<AdapterPtr> list() const;
  /// Whether this registry loaded it, even if it has since been unloaded.
  bool owns(const Adapter& adapter) const;

 private:
  /// The loads of `name` that began before `id` will change nothing. False if there are none. It
  /// needs the lock.
  bool overtake(const std::string& name, std::uint64_t id);
  AdapterPtr read(std::uint64_t id, const std::string& name, const std::string& path) const;

  std::shared_ptr<const AdapterTargets> targets_;
  std::string model_name_;
  HubOptions hub_;
  mutable std::mutex mutex_;
  std::map<std::string, AdapterPtr, std::less<>> adapters_;
  std::map<std::uint64_t, std::string> wanted_;  ///< The names being loaded, by the new id.
};

}  // namespace troupe
