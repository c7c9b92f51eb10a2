#include "model/lora/registry.hpp"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
#include "model/hub/hub_adapter.hpp"
#include "model/lora/peft_folder.hpp"

namespace troupe {
namespace {

std::atomic<std::uint64_t> last_adapter_id = 0;

/// Both go into JSON and the log, and a name into a metric's label.
void require_plain_text(const char* field, std::string_view text, std::size_t max_bytes) {
  const auto is_control = [](unsigned char byte) { return byte < 0x20 || byte == 0x7F; };
  if (!text.empty() && text.size() <= max_bytes && is_valid_utf8(text) &&
      std::ranges::none_of(text, is_control)) {
    return;
  }
  throw RequestError(field,
                     fmt::format("{} is {}, but it must be 1 to {} bytes of UTF-8, with no control "
                                 "character",
                                 field, quote(text), max_bytes));
}

[[noreturn]] void refuse_taken_name(std::string_view name) {
  throw RequestError(
      "lora_name",
      fmt::format("the adapter {} has already been loaded; load_inplace replaces it", quote(name)));
}

}  // namespace

AdapterRegistry::AdapterRegistry(AdapterTargets targets, std::string model_name, HubOptions hub)
    : targets_(std::make_shared<const AdapterTargets>(std::move(targets))),
      model_name_(std::move(model_name)),
      hub_(std::move(hub)) {}

AdapterPtr AdapterRegistry::load(const std::string& name, const std::string& path, bool replaces) {
  require_plain_text("lora_name", name, 1024);
  require_plain_text("lora_path", path, 4096);
  if (name.find(',') != std::string::npos) {
    throw RequestError("lora_name", fmt::format("lora_name is {}, but it may not have a comma, "
                                                "which parts names in vllm:lora_requests_info",
                                                quote(name)));
  }
  if (name == model_name_)
    throw RequestError("lora_name", fmt::format("{} is the base model's name", quote(name)));
  if (!replaces && find(name)) refuse_taken_name(name);
  std::unique_lock lock(mutex_);
  const std::uint64_t id = ++last_adapter_id;
  wanted_.emplace(id, name);
  lock.unlock();
  AdapterPtr adapter;
  try {
    adapter = read(id, name, path);
  } catch (...) {
    lock.lock();
    wanted_.erase(id);
    throw;
  }
  lock.lock();
  const bool is_wanted = wanted_.erase(id) > 0;
  if (!replaces && adapters_.contains(name)) refuse_taken_name(name);
  // A later change has ended first, as when a trainer gave up waiting for this one.
  if (!is_wanted) return adapter;
  const AdapterPtr earlier = std::exchange(adapters_[name], adapter);
  overtake(name, id);
  lock.unlock();
  spdlog::info("{} the adapter {} from {}, with {} modules", earlier ? "reloaded" : "loaded",
               quote(name), quote(path), adapter->weights->modules.size());
  return adapter;
}

void AdapterRegistry::unload(const std::string& name) {
  std::unique_lock lock(mutex_);
  const auto removed = adapters_.extract(name);
  const bool was_loading = overtake(name, ++last_adapter_id);
  lock.unlock();
  if (removed.empty() && !was_loading) {
    throw RequestError("lora_name", fmt::format("the adapter {} is not loaded", quote(name)),
                       RejectReason::unknown_model);
  }
  spdlog::info("unloaded the adapter {}", quote(name));
}

AdapterPtr AdapterRegistry::find(std::string_view name) const {
  const std::scoped_lock lock(mutex_);
  const auto found = adapters_.find(name);
  return found == adapters_.end() ? nullptr : found->second;
}

std::vector<AdapterPtr> AdapterRegistry::list() const {
  const std::scoped_lock lock(mutex_);
  std::vector<AdapterPtr> all;
  all.reserve(adapters_.size());
  for (const auto& entry : adapters_) all.push_back(entry.second);
  return all;
}

bool AdapterRegistry::owns(const Adapter& adapter) const {
  return adapter.weights && adapter.weights->targets == targets_;
}

bool AdapterRegistry::overtake(const std::string& name, std::uint64_t id) {
  const auto is_earlier = [&](const auto& load) { return load.first < id && load.second == name; };
  return std::erase_if(wanted_, is_earlier) > 0;
}

AdapterPtr AdapterRegistry::read(std::uint64_t id, const std::string& name,
                                 const std::string& path) const try {
  PeftAdapter peft = read_peft_folder(locate_adapter(path, hub_), *targets_);
  for (const std::string& warning : peft.warnings)
    spdlog::warn("the adapter {}: {}", quote(name), warning);
  peft.weights.targets = targets_;
  return std::make_shared<const Adapter>(
      Adapter{id, name, path, std::move(peft.digest),
              std::make_shared<const AdapterWeights>(std::move(peft.weights))});
} catch (const SetupError& error) {
  throw RequestError("lora_path",
                     fmt::format("cannot load the adapter {}: {}", quote(name), error.what()));
}

}  // namespace troupe
