#include "model/hub/hub_adapter.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <system_error>

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "model/checkpoint/checkpoint_files.hpp"
#include "model/hub/hub_cache.hpp"
#include "model/hub/hub_client.hpp"
#include "model/hub/hub_names.hpp"
#include "model/hub/hub_settings.hpp"

namespace troupe {
namespace {

class AdapterRepository {
 public:
  AdapterRepository(const std::string& name, const HubOptions& options)
      : name_(name),
        settings_(read_hub_settings(options.token)),
        cache_dir_(options.cache_dir.empty() ? settings_.cache_dir : options.cache_dir),
        cache_(cache_dir_, name, settings_.uses_links) {}

  std::filesystem::path locate() {
    const std::optional<std::string> cached = find_cached();
    if (settings_.offline) {
      if (cached) return cache_.snapshot(*cached);
      throw SetupError(
          fmt::format("{} is not a folder, it is not in the cache {}, and HF_HUB_OFFLINE forbids "
                      "downloading it",
                      name_, cache_dir_.string()));
    }
    try {
      return cache_.snapshot(download(cached ? RetryPolicy{.max_retries = 0} : RetryPolicy{}));
    } catch (const SetupError& error) {
      if (!cached) {
        throw SetupError(fmt::format("{} is not a folder, and the hub did not give it: {}", name_,
                                     error.what()));
      }
      spdlog::warn("using the cached {}, which may not be the newest: {}", name_, error.what());
      return cache_.snapshot(*cached);
    }
  }

 private:
  static constexpr const char* revision = "main";
  static constexpr std::array files{adapter_config_file, adapter_weights_file};

  std::optional<std::string> find_cached() const {
    const std::optional<std::string> commit = cache_.find_commit(revision);
    const auto is_cached = [&](const char* file) { return cache_.has_file(*commit, file); };
    return commit && std::ranges::all_of(files, is_cached) ? commit : std::nullopt;
  }

  std::string download(const RetryPolicy& retry_policy) try {
    HubClient client(settings_, name_, retry_policy);
    std::string commit = client.resolve(revision);
    for (const char* file : files) {
      if (cache_.has_file(commit, file)) continue;
      const std::optional<RemoteFile> remote = client.describe(commit, file).file;
      if (!remote) throw SetupError(fmt::format("the repository has no {}", file));
      cache_.add_file(commit, file, remote->etag, remote->size,
                      [&](File& partial) { client.download(*remote, partial); });
    }
    cache_.set_commit(revision, commit);
    return commit;
  } catch (const std::filesystem::filesystem_error& error) {
    refuse_cache_write(cache_dir_, error);
  }

  const std::string& name_;
  HubSettings settings_;
  std::filesystem::path cache_dir_;
  HubCache cache_;
};

}  // namespace

std::filesystem::path locate_adapter(const std::string& folder_or_hub_name,
                                     const HubOptions& options) {
  std::error_code error;
  if (std::filesystem::is_directory(folder_or_hub_name, error)) return folder_or_hub_name;
  if (error && is_repository_name(folder_or_hub_name))
    return AdapterRepository(folder_or_hub_name, options).locate();
  throw SetupError(
      fmt::format("cannot open the folder {}: {}", quote(folder_or_hub_name),
                  error ? error.message() : "it is a file; name the folder around it"));
}

}  // namespace troupe
