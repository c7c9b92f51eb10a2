#include "model/hub/hub.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <system_error>

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "core/error.hpp"
#include "model/checkpoint/checkpoint_files.hpp"
#include "model/checkpoint/json_fields.hpp"
#include "model/checkpoint/sentence_modules.hpp"
#include "model/checkpoint/text_file.hpp"
#include "model/gguf/gguf_model.hpp"
#include "model/hub/hub_cache.hpp"
#include "model/hub/hub_client.hpp"
#include "model/hub/hub_gguf.hpp"
#include "model/hub/hub_names.hpp"
#include "model/hub/hub_settings.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

/// Any of these may be missing, as far as downloading goes.
constexpr std::array small_files{
    "config.json",           "generation_config.json",  "tokenizer.json",
    "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
    "chat_template.jinja",   adapter_config_file,       modules_file};

/// Few models have them and few programs note their absence, so a cache counts as whole without
/// them. They are therefore fetched before the files that make a cache whole.
constexpr std::array rare_files{"additional_chat_templates/tool_use.jinja", "chat_template.json",
                                modelopt_config_file};

/// What stands in for a missing tokenizer.json.
constexpr std::array older_tokenizer_files{"vocab.json", "merges.txt", "vocab.txt"};

/// Says whether a file is in the snapshot, having brought it there if it can.
using Obtain = std::function<bool(const std::string& name)>;

/// Whether its class has no head that gives text or classes.
bool is_saved_as_embedder(const fs::path& snapshot) {
  const JsonFields config(read_text_file(snapshot / "config.json"), "config.json");
  return std::ranges::any_of(config.texts("architectures"), [](const std::string& name) {
    return name.ends_with("ForMaskedLM") || name.ends_with("ForPreTraining") ||
           (name.ends_with("Model") && name.find("Head") == std::string::npos);
  });
}

class HubModel {
 public:
  HubModel(const std::string& name, const HubOptions& options)
      : name_(name),
        options_(options),
        settings_(read_hub_settings(options.token)),
        cache_dir_(options.cache_dir.empty() ? settings_.cache_dir : options.cache_dir),
        cache_(cache_dir_, name, settings_.uses_links) {}

  fs::path locate() {
    const std::optional<std::string> cached = cache_.find_commit(options_.revision);
    const bool usable = cached && is_usable(*cached);
    if (usable && is_whole(*cached)) return cache_.snapshot(*cached);
    if (usable && settings_.offline) return partial_snapshot(*cached, "HF_HUB_OFFLINE is set");
    if (settings_.offline) {
      throw SetupError(fmt::format(
          "{} is not a folder, its revision {} is not wholly in the cache {}, and HF_HUB_OFFLINE "
          "forbids downloading it",
          name_, options_.revision, cache_dir_.string()));
    }
    try {
      // What a usable commit lacks is asked for at that commit, so that the model never changes.
      return cache_.snapshot(download(usable ? cached : std::nullopt));
    } catch (const SetupError& error) {
      if (!usable) throw;
      fs::path snapshot = partial_snapshot(*cached, error.what());
      spdlog::warn("Using the cached {}, which may lack optional files: {}", name_, error.what());
      return snapshot;
    }
  }

 private:
  /// Without its modules.json an embedder would start all the same, and pool in the wrong way.
  fs::path partial_snapshot(const std::string& commit, std::string_view cause) const {
    fs::path snapshot = cache_.snapshot(commit);
    if (!options_.weights || is_settled(commit, modules_file) || !is_saved_as_embedder(snapshot))
      return snapshot;
    throw SetupError(fmt::format(
        "the cached {} lacks {}, which would say how it pools, and the hub cannot be asked for it: "
        "{}. If the model has no such file, serve its folder, {}",
        name_, modules_file, cause, snapshot.string()));
  }

  /// What the snapshot lacks of the files that nothing works without, or nothing.
  std::optional<std::string> obtain_essentials(const std::string& commit,
                                               const Obtain& obtain) const {
    if (!obtain("config.json")) {
      // A repository may hold just a tokenizer.
      if (!options_.weights && (obtain("tokenizer.json") || obtain("vocab.json")))
        return std::nullopt;
      return fmt::format("config.json; for one of its GGUF files, write {}:Q4_K_M or the like",
                         name_);
    }
    return options_.weights ? obtain_weights(commit, obtain) : std::nullopt;
  }

  std::optional<std::string> obtain_weights(const std::string& commit, const Obtain& obtain) const {
    const std::string index(weights_index_file);
    if (obtain(std::string(single_weights_file))) return std::nullopt;
    if (!obtain(index)) return obtain_unlisted_shards(commit, obtain);
    for (const std::string& shard :
         list_weight_files(read_text_file(cache_.snapshot(commit) / index))) {
      if (!obtain(shard)) return fmt::format("{}, which {} lists", shard, index);
    }
    return std::nullopt;
  }

  /// Without an index, only their numbers show that the snapshot has them all.
  std::optional<std::string> obtain_unlisted_shards(const std::string& commit,
                                                    const Obtain& obtain) const {
    std::vector<std::string> shards = list_safetensors(cache_.snapshot(commit));
    std::erase_if(
        shards, [&](const std::string& name) { return !is_numbered_shard(name) || !obtain(name); });
    if (shards.empty()) return fmt::format("safetensors weights. {}", pickle_advice);
    return find_missing_shard(shards);
  }

  bool is_usable(const std::string& commit) const {
    return !obtain_essentials(
        commit, [&](const std::string& name) { return cache_.has_file(commit, name); });
  }

  /// What the small files that the snapshot has, or lacks, call for.
  std::vector<std::string> further_files(const std::string& commit) const {
    std::vector<std::string> names;
    if (cache_.has_file(commit, modules_file)) {
      names = list_module_files(
          parse_sentence_modules(read_text_file(cache_.snapshot(commit) / modules_file)),
          options_.weights);
    }
    if (!cache_.has_file(commit, "tokenizer.json"))
      names.insert(names.end(), older_tokenizer_files.begin(), older_tokenizer_files.end());
    return names;
  }

  bool is_settled(const std::string& commit, const std::string& name) const {
    return cache_.has_file(commit, name) || cache_.is_known_missing(commit, name);
  }

  /// Another program may have cached only the files that it wanted.
  bool is_whole(const std::string& commit) const {
    const auto settled = [&](const std::string& name) { return is_settled(commit, name); };
    return std::ranges::all_of(small_files, settled) &&
           std::ranges::all_of(further_files(commit), settled);
  }

  bool fetch(HubClient& client, const std::string& commit, const std::string& name) {
    if (cache_.has_file(commit, name)) return true;
    const FileLookup found = client.describe(commit, name);
    if (const std::optional<RemoteFile>& remote = found.file) {
      cache_.add_file(commit, name, remote->etag, remote->size,
                      [&](File& partial) { client.download(*remote, partial); });
    } else if (found.is_surely_missing) {
      cache_.mark_missing(commit, name);
    }
    return found.file.has_value();
  }

  /// Only a repository with neither of the usual files needs to be listed.
  void fetch_unlisted_shards(HubClient& client, const std::string& commit,
                             const Obtain& obtain) const {
    if (is_usable(commit) || obtain(std::string(single_weights_file)) ||
        obtain(std::string(weights_index_file))) {
      return;
    }
    for (const std::string& name : client.list_files(commit)) {
      if (is_numbered_shard(name)) obtain(name);
    }
  }

  /// The revision is recorded last, so a failure leaves it pointing at what worked before.
  std::string download(const std::optional<std::string>& known_commit) try {
    RetryPolicy retry_policy{.wait = options_.wait};
    // A model that can start from the cache does not wait for a hub in trouble.
    if (known_commit && (cache_.has_file(*known_commit, "tokenizer.json") ||
                         cache_.has_file(*known_commit, "merges.txt"))) {
      retry_policy.max_retries = 0;
    }
    HubClient client(settings_, name_, retry_policy);
    std::string commit = known_commit ? *known_commit : client.resolve(options_.revision);
    const Obtain obtain = [&](const std::string& name) { return fetch(client, commit, name); };
    for (const char* name : rare_files) obtain(name);
    for (const char* name : small_files) obtain(name);
    for (const std::string& name : further_files(commit)) obtain(name);
    if (options_.weights && cache_.has_file(commit, adapter_config_file))
      require_no_adapter(ModelFolder(cache_.snapshot(commit)));
    if (options_.weights && cache_.has_file(commit, "config.json"))
      fetch_unlisted_shards(client, commit, obtain);
    if (const auto missing = obtain_essentials(commit, obtain)) {
      throw SetupError(fmt::format("the model {} has no {}", name_, *missing));
    }
    if (!is_commit(options_.revision)) cache_.set_commit(options_.revision, commit);
    return commit;
  } catch (const fs::filesystem_error& error) {
    refuse_cache_write(cache_dir_, error);
  }

  const std::string& name_;
  const HubOptions& options_;
  HubSettings settings_;
  fs::path cache_dir_;
  HubCache cache_;
};

ModelFolder find_folder(const std::string& folder_or_hub_name, const HubOptions& options) {
  std::error_code ignored;
  if (fs::exists(folder_or_hub_name, ignored) || !is_repository_name(folder_or_hub_name)) {
    return ModelFolder(folder_or_hub_name);
  }
  require_revision_name(options.revision);
  return ModelFolder(HubModel(folder_or_hub_name, options).locate());
}

}  // namespace

ModelFolder locate_model(const std::string& folder_or_hub_name, const HubOptions& options) {
  if (const auto file = locate_gguf(folder_or_hub_name, options)) return gguf::open_model(*file);
  ModelFolder folder = find_folder(folder_or_hub_name, options);
  // An adapter's folder may lack config.json, and that would be the lesser thing to say.
  if (options.weights) require_no_adapter(folder);
  return folder;
}

}  // namespace troupe
