#include "model/checkpoint/checkpoint_files.hpp"

#include <algorithm>
#include <charconv>
#include <set>
#include <system_error>

#include <fmt/format.h>

#include "core/error.hpp"
#include "model/checkpoint/json_fields.hpp"

namespace troupe {
namespace {

constexpr std::string_view weights_ending = ".safetensors";

bool is_weights_name(std::string_view name) {
  const auto is_unsafe = [](unsigned char byte) {
    return byte == '/' || byte < ' ' || byte == 0x7F;
  };
  return name.ends_with(weights_ending) && std::ranges::none_of(name, is_unsafe);
}

/// STEM + NUMBER + "-of-" + COUNT + ".safetensors", with both numbers of one width.
struct ShardName {
  std::string_view stem;
  std::size_t width = 0;
  unsigned number = 0;
  unsigned count = 0;

  std::string with_number(unsigned other) const {
    return fmt::format("{0}{1:0{3}}-of-{2:0{3}}{4}", stem, other, count, width, weights_ending);
  }
};

std::optional<ShardName> parse_shard_name(std::string_view name) {
  constexpr std::string_view of = "-of-";
  const std::size_t middle = name.rfind(of);
  if (!is_weights_name(name) || middle == std::string_view::npos) return std::nullopt;
  ShardName shard{.width = name.size() - weights_ending.size() - middle - of.size()};
  if (shard.width == 0 || shard.width > middle) return std::nullopt;
  shard.stem = name.substr(0, middle - shard.width);
  std::from_chars(name.data() + shard.stem.size(), name.data() + middle, shard.number);
  std::from_chars(name.data() + middle + of.size(), name.data() + name.size(), shard.count);
  return shard.with_number(shard.number) == name ? std::optional(shard) : std::nullopt;
}

/// Mistral's repositories hold the weights twice, and these have other names for the tensors.
bool is_second_copy(std::string_view name) {
  return name.starts_with("consolidated");
}

std::vector<std::string> find_unlisted_files(const ModelFolder& folder) {
  std::vector<std::string> files = list_safetensors(folder.path());
  if (const auto missing = find_missing_shard(files)) {
    throw SetupError(
        fmt::format("the model folder {} lacks the shard {}", folder.path().string(), *missing));
  }
  if (!files.empty()) return files;
  const std::string fault = fmt::format("the model folder {} has neither {} nor shards of it",
                                        folder.path().string(), single_weights_file);
  const bool pickled =
      folder.contains("pytorch_model.bin") || folder.contains("pytorch_model.bin.index.json");
  throw SetupError(pickled ? fmt::format("{}. {}", fault, pickle_advice) : fault);
}

}  // namespace

std::vector<std::string> list_weight_files(std::string_view index_json) {
  const JsonFields index(index_json, weights_index_file);
  const std::optional<JsonFields> map = index.object("weight_map");
  if (!map || map->members().empty()) index.refuse("weight_map", "it must list the tensors");

  std::set<std::string> files;
  for (const auto& member : map->members()) {
    const std::string file = map->text(member.key()).value_or("");
    if (!is_weights_name(file)) {
      map->refuse(member.key(), "it must name a .safetensors file beside the index");
    }
    files.insert(file);
  }
  return {files.begin(), files.end()};
}

bool is_numbered_shard(std::string_view name) {
  return parse_shard_name(name) && !is_second_copy(name);
}

std::optional<std::string> find_missing_shard(const std::vector<std::string>& names) {
  const std::set<std::string> present(names.begin(), names.end());
  for (const std::string& name : names) {
    const std::optional<ShardName> shard = parse_shard_name(name);
    if (!shard) continue;
    // Some tools count from 0, and the count is then the last number or one more.
    const unsigned last = shard->count - (present.contains(shard->with_number(0)) ? 1 : 0);
    for (const unsigned neighbour : {shard->number - 1, shard->number + 1}) {
      const bool is_due = neighbour >= 1 && neighbour <= last && shard->count > 0;
      if (is_due && !present.contains(shard->with_number(neighbour)))
        return shard->with_number(neighbour);
    }
  }
  return std::nullopt;
}

std::vector<std::string> list_safetensors(const std::filesystem::path& folder) {
  std::vector<std::string> files;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    // macOS leaves a hidden ._NAME beside each file that it copies.
    if (is_weights_name(name) && !name.starts_with('.') && !is_second_copy(name))
      files.push_back(name);
  }
  std::ranges::sort(files);
  return files;
}

void require_no_adapter(const ModelFolder& folder) {
  if (!folder.contains(adapter_config_file)) return;
  throw SetupError(fmt::format(
      "the model folder {} has {}, but an adapter is not a model. Serve its base model with "
      "--enable-lora --lora-modules NAME=PATH, or merge the adapter into the "
      "weights with PEFT's merge_and_unload() and save_pretrained(). If the weights already "
      "include it, or to serve the base model, use a folder without that file",
      folder.path().string(), adapter_config_file));
}

std::vector<std::string> find_weight_files(const ModelFolder& folder) {
  require_no_adapter(folder);
  if (folder.contains(single_weights_file)) return {std::string(single_weights_file)};
  if (!folder.contains(weights_index_file)) return find_unlisted_files(folder);
  std::vector<std::string> files = list_weight_files(folder.read(weights_index_file));
  for (const std::string& file : files) {
    if (folder.contains(file)) continue;
    throw SetupError(fmt::format("the model folder {} lacks the shard {}, which {} lists",
                                 folder.path().string(), file, weights_index_file));
  }
  return files;
}

}  // namespace troupe
