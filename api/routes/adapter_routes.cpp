// The routes that load and unload LoRA adapters.
#include <algorithm>
#include <functional>
#include <memory>
#include <semaphore>
#include <thread>
#include <utility>

#include <fmt/core.h>

#include "actors/refusal.hpp"
#include "actors/server_port.hpp"
#include "api/routes/request_body.hpp"
#include "api/routes/routes.hpp"
#include "core/support/json.hpp"
#include "model/lora/registry.hpp"

namespace troupe {
namespace {

constexpr int max_adapter_changes = 64;
std::counting_semaphore<> room_for_adapter_changes(max_adapter_changes);

/// Null once it has replied that the routes are off.
AdapterRegistry* registry_for(const Call& call) {
  AdapterRegistry* registry =
      call.options.updates_adapters ? ServerPort(call.engine()).adapter_registry() : nullptr;
  if (registry != nullptr) return registry;
  call.exchange->send_error(
      404, fmt::format("{} is off; it needs --enable-lora and --allow-runtime-lora-updating",
                       call.route));
  return nullptr;
}

/// A change may read gigabytes or wait for the hub, so each has a thread, and holds up no other.
void change_adapters(const Call& call, std::function<void()> change, std::string success) {
  const RequestError busy("", "too many adapters are being loaded at once",
                          RejectReason::queue_full);
  if (!room_for_adapter_changes.try_acquire()) return call.exchange->send_error(busy);
  try {
    std::thread([exchange = call.exchange, change = std::move(change), text = std::move(success)] {
      try {
        change();
        exchange->send(200, "text/plain; charset=utf-8", text);
      } catch (const RequestError& error) {
        exchange->send_error(error);
      } catch (const std::exception&) {
        exchange->send_error(refusal_for(std::current_exception()));
      }
      room_for_adapter_changes.release();
    }).detach();
  } catch (const std::exception&) {
    room_for_adapter_changes.release();
    call.exchange->send_error(busy);
  }
}

struct AdapterChange {
  std::string name;
  std::string path;
  bool replaces = false;
};

void load_lora_adapter(const Call& call) {
  AdapterRegistry* registry = registry_for(call);
  if (registry == nullptr) return;
  const AdapterChange asked = parse_body(call, [](const Field& body) {
    return AdapterChange{*body["lora_name"].required().string(),
                         *body["lora_path"].required().string(),
                         body["load_inplace"].boolean().value_or(false)};
  });
  if (std::ranges::count(call.options.model_names, asked.name) > 0)
    throw RequestError("lora_name", fmt::format("{} is the base model's name", quote(asked.name)));
  change_adapters(
      call, [registry, asked] { registry->load(asked.name, asked.path, asked.replaces); },
      fmt::format("Success: LoRA adapter '{}' added successfully.", asked.name));
}

void unload_lora_adapter(const Call& call) {
  AdapterRegistry* registry = registry_for(call);
  if (registry == nullptr) return;
  const std::string name =
      parse_body(call, [](const Field& body) { return *body["lora_name"].required().string(); });
  if (name.empty()) throw RequestError("lora_name", "lora_name must not be empty");
  change_adapters(
      call, [registry, name] { registry->unload(name); },
      fmt::format("Success: LoRA adapter '{}' removed successfully.", name));
}

}  // namespace

Routes route::adapter_routes() {
  return {{"POST", "/v1/load_lora_adapter", Access::admin, load_lora_adapter},
          {"POST", "/v1/unload_lora_adapter", Access::admin, unload_lora_adapter}};
}

}  // namespace troupe
