#include "model/lora/peft_folder.hpp"

#include <cstdint>
#include <memory>
#include <system_error>
#include <utility>

#include <fmt/format.h>
#include <xxhash.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "model/checkpoint/audited_weights.hpp"
#include "model/checkpoint/checkpoint_files.hpp"
#include "model/checkpoint/file.hpp"
#include "model/checkpoint/safetensors_header.hpp"
#include "model/checkpoint/text_file.hpp"
#include "model/device/convert.hpp"
#include "model/hub/hub_adapter.hpp"
#include "model/lora/module_names.hpp"

namespace troupe {
namespace {

constexpr std::uintmax_t max_config_bytes = 4 << 20;

/// Opening a pipe would wait for ever.
std::filesystem::path regular_file(const std::filesystem::path& folder, std::string_view name) {
  std::error_code ignored;
  if (std::filesystem::is_regular_file(folder / name, ignored)) return folder / name;
  const bool is_pickled = name == adapter_weights_file &&
                          std::filesystem::exists(folder / "adapter_model.bin", ignored);
  throw SetupError(fmt::format(
      "the folder {} has no file {}{}", quote(folder.string()), name,
      is_pickled ? ". Pickled weights are not supported; load the adapter with PEFT and call "
                   "save_pretrained(), which writes safetensors"
                 : ""));
}

/// A module's two tensors in the file.
struct StoredPair {
  const TensorEntry* a = nullptr;
  const TensorEntry* b = nullptr;
};

/// By the modules' names in the trained model. Those of parts that text never meets are left out.
std::map<std::string, StoredPair> pair_tensors(const std::vector<TensorEntry>& entries,
                                               std::vector<std::string>& warnings) {
  constexpr std::string_view wrapper = "base_model.model.";
  constexpr std::string_view a_end = ".lora_A.weight";
  constexpr std::string_view b_end = ".lora_B.weight";
  std::map<std::string, StoredPair> pairs;
  int num_left_out = 0;
  for (const TensorEntry& entry : entries) {
    std::string_view name = entry.name;
    if (name.starts_with(wrapper)) name.remove_prefix(wrapper.size());
    if (takes_no_part(name)) {
      if (++num_left_out > 1) continue;
      warnings.push_back(
          fmt::format("{} and its like are left out, since text does not pass through them",
                      quote(entry.name)));
      continue;
    }
    const bool is_a = name.ends_with(a_end);
    if (!is_a && !name.ends_with(b_end)) {
      throw SetupError(
          fmt::format("the tensor {} is not supported: only lora_A and lora_B of the layers' "
                      "linear modules are, and not the embedding or the output head",
                      quote(name)));
    }
    name.remove_suffix(a_end.size());
    StoredPair& pair = pairs[std::string(name)];
    const TensorEntry*& place = is_a ? pair.a : pair.b;
    if (place != nullptr)
      throw SetupError(fmt::format("the module {} is in the file twice", quote(name)));
    place = &entry;
  }
  return pairs;
}

AdapterTargets::Shape find_target(const AdapterTargets& targets, const std::string& plain_name,
                                  std::string_view name) {
  const auto found = targets.modules.find(plain_name);
  if (found != targets.modules.end()) return found->second;
  throw SetupError(fmt::format(
      "the module {} is not one that adapters can change in this model{}. Check that the adapter "
      "was trained on this model; the output head, routed experts and kv_b_proj are not supported",
      quote(name), targets.is_restricted ? " with this --lora-target-modules" : ""));
}

Tensor read_factor(const File& file, const TensorEntry& entry, int rows, int cols) {
  if (!entry.dtype) {
    throw SetupError(
        fmt::format("the tensor {} has type {}, but only BF16, F16 and F32 are supported",
                    quote(entry.name), quote(entry.dtype_name)));
  }
  if (entry.shape != TensorShape{rows, cols}) {
    throw SetupError(fmt::format(
        "the tensor {} has shape [{}], but the model and {} imply [{}, {}]; was the adapter "
        "trained on this model?",
        quote(entry.name), fmt::join(entry.shape, ", "), adapter_config_file, rows, cols));
  }
  const auto bytes = std::make_shared<std::vector<std::byte>>(entry.bytes);
  file.read_at(entry.offset, *bytes);
  if (!all_finite(*bytes, *entry.dtype))
    throw SetupError(fmt::format("the tensor {} holds NaN or infinity", quote(entry.name)));
  return {{bytes->data(), *entry.dtype, rows, cols, cols}, bytes};
}

std::string digest_of(const AdapterWeights& weights) {
  std::string summary;
  for (const auto& [name, module] : weights.modules) {
    summary += fmt::format("{} {}", name, module.scale);
    for (const TensorView& view : {module.a.view, module.b.view}) {
      const XXH128_hash_t hash =
          XXH3_128bits(view.data, view.rows * view.cols * size_of(view.dtype));
      summary += fmt::format(" {} {} {} ", static_cast<int>(view.dtype), hash.high64, hash.low64);
    }
  }
  const XXH128_hash_t hash = XXH3_128bits(summary.data(), summary.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace

PeftConfig read_peft_config(const std::filesystem::path& folder) {
  const std::filesystem::path path = regular_file(folder, adapter_config_file);
  if (std::error_code error; std::filesystem::file_size(path, error) > max_config_bytes && !error)
    throw SetupError(fmt::format("{} has over {} bytes", adapter_config_file, max_config_bytes));
  return PeftConfig(read_text_file(path));
}

PeftAdapter read_peft_folder(const std::filesystem::path& folder, const AdapterTargets& targets) {
  const PeftConfig config = read_peft_config(folder);
  PeftAdapter adapter;
  for (const std::string& field : config.unknown_fields()) {
    adapter.warnings.push_back(
        fmt::format("{} has the unknown field {}", adapter_config_file, quote(field)));
  }
  const File file(regular_file(folder, adapter_weights_file), File::Mode::read);
  const std::vector<TensorEntry> entries = read_safetensors_header(file);
  for (const auto& [name, pair] : pair_tensors(entries, adapter.warnings)) {
    const std::string plain_name = plain_module_name(name, targets.roots);
    if (!plain_name.empty() && plain_name == targets.idle_module) {
      adapter.warnings.push_back(fmt::format("{} is left out, since it is not run", quote(name)));
      continue;
    }
    const auto [outputs, inputs] = find_target(targets, plain_name, name);
    if (pair.a == nullptr || pair.b == nullptr) {
      throw SetupError(
          fmt::format("the module {} lacks lora_{}", quote(name), pair.a == nullptr ? 'A' : 'B'));
    }
    const int rank = config.rank_of(name);
    if (rank > targets.max_rank) {
      throw SetupError(fmt::format("the module {} has rank {}, but --max-lora-rank is {}",
                                   quote(name), rank, targets.max_rank));
    }
    LoraModule module{read_factor(file, *pair.a, rank, inputs),
                      read_factor(file, *pair.b, outputs, rank), config.scale_of(name)};
    if (!adapter.weights.modules.try_emplace(plain_name, std::move(module)).second)
      throw SetupError(fmt::format("the module {} is in the file twice", quote(name)));
  }
  if (adapter.weights.modules.empty())
    throw SetupError(fmt::format("{} has no tensor for the language model", adapter_weights_file));
  adapter.digest = digest_of(adapter.weights);
  return adapter;
}

}  // namespace troupe
