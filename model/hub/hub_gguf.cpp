#include "model/hub/hub_gguf.hpp"

#include <algorithm>
#include <system_error>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "model/gguf/file_names.hpp"
#include "model/gguf/header.hpp"
#include "model/hub/hub_cache.hpp"
#include "model/hub/hub_client.hpp"
#include "model/hub/hub_names.hpp"
#include "model/hub/hub_settings.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

class GgufRepository {
 public:
  GgufRepository(const std::string& name, const HubOptions& options)
      : name_(name),
        options_(options),
        settings_(read_hub_settings(options.token)),
        cache_dir_(options.cache_dir.empty() ? settings_.cache_dir : options.cache_dir),
        cache_(cache_dir_, name, settings_.uses_links) {}

  fs::path locate(const std::string& tag) {
    require_revision_name(options_.revision);
    // With no tag, only the hub can say whether the cached model is the only one.
    if (!tag.empty() || settings_.offline) {
      if (const std::optional<fs::path> cached = find_cached(tag)) return *cached;
    }
    if (!settings_.offline) return download(tag);
    throw SetupError(fmt::format(
        "the cache {} does not have one whole GGUF model of {} at revision {}{}, and "
        "HF_HUB_OFFLINE forbids downloading it",
        cache_dir_.string(), name_, options_.revision, tag.empty() ? "" : " for " + quote(tag)));
  }

 private:
  std::optional<fs::path> find_cached(const std::string& tag) const {
    const std::optional<std::string> commit = cache_.find_commit(options_.revision);
    if (!commit) return std::nullopt;
    const fs::path snapshot = cache_.snapshot(*commit);
    const std::vector<std::string> models = gguf::select_models(gguf::list_files(snapshot), tag);
    const auto is_cached = [&](const std::string& part) { return cache_.has_file(*commit, part); };
    if (models.size() != 1 || !std::ranges::all_of(gguf::parts_of(models.front()), is_cached))
      return std::nullopt;
    return snapshot / models.front();
  }

  /// A file's own name needs no list, which some mirrors do not give.
  std::string choose_file(HubClient& client, const std::string& commit,
                          const std::string& tag) const {
    if (tag.ends_with(gguf::file_ending) && is_revision_name(tag))
      return gguf::parts_of(tag).front();
    std::vector<std::string> names = client.list_files(commit);
    if (names.empty()) {
      throw SetupError(
          fmt::format("{0} does not list the files of {1}; name one, as in {1}:FILE.gguf",
                      settings_.endpoint, name_));
    }
    // They become paths in the cache.
    std::erase_if(names, [](const std::string& name) { return !is_revision_name(name); });
    return gguf::choose_model(names, tag, name_);
  }

  fs::path download(const std::string& tag) try {
    HubClient client(settings_, name_, {.wait = options_.wait});
    const std::string commit = client.resolve(options_.revision);
    const std::string first_part = choose_file(client, commit, tag);
    std::vector<RemoteFile> wanted;  // A missing part shows before the long downloads.
    for (const std::string& part : gguf::parts_of(first_part)) {
      if (cache_.has_file(commit, part)) continue;
      const std::optional<RemoteFile> remote = client.describe(commit, part).file;
      if (!remote) throw SetupError(fmt::format("the model {} has no {}", name_, part));
      wanted.push_back(*remote);
    }
    for (const RemoteFile& remote : wanted) {
      cache_.add_file(commit, remote.name, remote.etag, remote.size,
                      [&](File& partial) { client.download(remote, partial); });
    }
    if (!is_commit(options_.revision)) cache_.set_commit(options_.revision, commit);
    return cache_.snapshot(commit) / first_part;
  } catch (const fs::filesystem_error& error) {
    refuse_cache_write(cache_dir_, error);
  }

  const std::string& name_;
  const HubOptions& options_;
  HubSettings settings_;
  fs::path cache_dir_;
  HubCache cache_;
};

fs::path choose_in_folder(const fs::path& folder, std::string_view tag) {
  return folder / gguf::choose_model(gguf::list_files(folder), tag, folder.string());
}

/// Beside a config.json, GGUF files are only a second copy of the model.
bool holds_only_gguf(const fs::path& path) {
  const ModelFolder folder(path);
  return !folder.contains("config.json") && !folder.contains("tokenizer.json") &&
         !gguf::select_models(gguf::list_files(path), "").empty();
}

}  // namespace

std::optional<fs::path> locate_gguf(const std::string& name, const HubOptions& options) {
  std::error_code ignored;
  if (fs::is_directory(name, ignored)) {
    if (!options.gguf && !holds_only_gguf(name)) return std::nullopt;
    return choose_in_folder(name, "");
  }
  const bool exists = fs::exists(name, ignored);
  if (const std::size_t colon = name.rfind(':'); !exists && colon != std::string::npos) {
    const std::string owner = name.substr(0, colon);
    const std::string tag = name.substr(colon + 1);
    if (fs::is_directory(owner, ignored)) return choose_in_folder(owner, tag);
    if (is_repository_name(owner)) return GgufRepository(owner, options).locate(tag);
  }
  if (name.ends_with(gguf::file_ending) || gguf::starts_like_gguf(name)) return name;
  if (!options.gguf) return std::nullopt;
  if (exists || !is_repository_name(name)) return name;
  return GgufRepository(name, options).locate("");
}

}  // namespace troupe
