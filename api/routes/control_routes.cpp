// The routes by which a trainer pauses the engine, puts it to sleep and changes its weights.
#include <algorithm>
#include <ranges>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/json/value.hpp>
#include <fmt/format.h>

#include "actors/controller.hpp"
#include "actors/server_port.hpp"
#include "api/routes/query.hpp"
#include "api/routes/request_body.hpp"
#include "api/routes/routes.hpp"
#include "core/support/utf8.hpp"

namespace troupe::route {
namespace {

namespace json = boost::json;

/// It goes into the record of every choice.
constexpr std::size_t max_version_bytes = 256;

Controller& controller_of(const Call& call) {
  return ServerPort(call.engine()).controller();
}

template <void (*handle)(const Call&)>
void if_enabled(const Call& call) {
  if (call.options.control_routes) return handle(call);
  call.exchange->send_error(
      404, fmt::format("{} is off; start the server with --enable-control-routes", call.route));
}

/// `write` makes the reply from the status that an order leaves.
template <class Write>
Controller::Done replying(const Call& call, Write write) {
  return [exchange = call.exchange, write = std::move(write)](const auto& result) {
    if (const auto* error = std::get_if<RequestError>(&result)) return exchange->send_error(*error);
    exchange->send_json(write(std::get<ControlStatus>(result)));
  };
}

Controller::Done replying_with(const Call& call, json::object reply) {
  return replying(call, [reply = std::move(reply)](const ControlStatus&) { return reply; });
}

/// Python writes its booleans with a capital.
std::string lowered_query(const Call& call) {
  return boost::to_lower_copy(call.exchange->request().query);
}

PauseMode pause_mode_in(const Query& query) {
  return static_cast<PauseMode>(query.choice("mode", {"abort", "wait", "keep"}).value_or(0));
}

std::optional<std::string> version_in(const Field& field) {
  std::optional<std::string> name = field.string();
  if (name && (name->empty() || name->size() > max_version_bytes))
    field.expect(fmt::format("a string of 1 to {} bytes", max_version_bytes));
  return name;
}

/// Leaving a field out has a meaning here, so one that is misspelt must not pass for that.
void require_known_keys(const Field& object, std::initializer_list<std::string_view> known) {
  if (!object || !object.json().is_object()) return;
  for (const auto& member : object.json().get_object()) {
    if (std::ranges::count(known, std::string_view(member.key())) > 0) continue;
    object[first_bytes(member.key(), 64)].fail(
        fmt::format("is not known here; the fields are {}", fmt::join(known, ", ")));
  }
}

json::object weights_entry(const ControlStatus& status) {
  return {{"weight_version", status.weights->name},
          {"system_fingerprint", status.weights->fingerprint}};
}

void pause_engine(const Call& call) {
  const std::string text = lowered_query(call);
  const Query query(text);
  const PauseMode mode = pause_mode_in(query);
  const bool clears_cache = query.flag("clear_cache").value_or(true);
  controller_of(call).pause(mode, clears_cache, replying_with(call, {{"status", "paused"}}));
}

void resume_engine(const Call& call) {
  controller_of(call).resume(replying_with(call, {{"status", "resumed"}}));
}

void sleep_engine(const Call& call) {
  const std::string text = lowered_query(call);
  const Query query(text);
  const PauseMode mode = pause_mode_in(query);
  const auto level = static_cast<int>(query.choice("level", {"0", "1", "2"}).value_or(1));
  controller_of(call).sleep(level, mode,
                            replying_with(call, {{"status", "sleeping"}, {"level", level}}));
}

void wake_engine(const Call& call) {
  SleepTags tags;
  json::array named;
  for (const auto part : std::views::split(call.exchange->request().query, '&')) {
    const auto tag = Query(std::string_view(part.begin(), part.end())).text("tags");
    if (!tag) continue;
    const std::size_t index = index_among("tags", *tag, {"weights", "kv_cache", "scheduling"});
    tags = {tags.weights || index == 0, tags.kv_cache || index == 1};
    named.emplace_back(*tag);
  }
  if (named.empty()) tags = {.weights = true, .kv_cache = true};
  const auto write = [named](const ControlStatus& status) {
    json::object reply{{"status", status.is_paused ? "sleeping" : "awake"}, {"tags", nullptr}};
    if (!named.empty()) reply["tags"] = named;
    return reply;
  };
  controller_of(call).wake_up(tags, replying(call, write));
}

void abort_requests(const Call& call) {
  std::vector<std::string> ids;
  if (!call.exchange->request().body.empty()) {
    ids = parse_body(call, [](const Field& body) {
      require_known_keys(body, {"request_ids"});
      return body["request_ids"].strings();
    });
  }
  ServerPort(call.engine()).abort_requests(std::move(ids), [exchange = call.exchange](int count) {
    exchange->send_json(json::object{{"status", "aborted"}, {"aborted", count}});
  });
}

void reload_weights(const Call& call) {
  auto [path, version] = parse_body(call, [](const Field& body) {
    require_known_keys(body, {"path", "weight_version"});
    if (body["path"].required().string()->empty()) body["path"].fail("must not be empty");
    return std::pair(*body["path"].string(), version_in(body["weight_version"]));
  });
  controller_of(call).reload(std::move(path), std::move(version), replying(call, weights_entry));
}

/// vLLM's way to reload, which without a path reads the same folder again.
void collective_rpc(const Call& call) {
  std::string path = parse_body(call, [](const Field& body) {
    if (body["method"].required().string() != "reload_weights")
      body["method"].expect(R"("reload_weights", the only one that is supported)");
    require_known_keys(body, {"method", "args", "kwargs", "timeout"});
    require_known_keys(body["kwargs"], {"weights_path", "is_checkpoint_format"});
    body["args"].refuse_if_on();
    return body["kwargs"]["weights_path"].string().value_or("");
  });
  json::object reply;
  reply["results"] = json::array(call.engine().info().tensor_parallel_size, nullptr);
  controller_of(call).reload(std::move(path), std::nullopt, replying_with(call, std::move(reply)));
}

void update_weight_version(const Call& call) {
  const std::string name = parse_body(
      call, [](const Field& body) { return *version_in(body["new_version"].required()); });
  controller_of(call).rename_weights(
      name, replying_with(call, {{"success", true}, {"new_version", name}}));
}

void is_paused(const Call& call) {
  call.exchange->send_json(json::object{{"is_paused", controller_of(call).status().is_paused}});
}

void is_sleeping(const Call& call) {
  call.exchange->send_json(json::object{{"is_sleeping", controller_of(call).status().is_paused}});
}

void weight_info(const Call& call) {
  call.exchange->send_json(weights_entry(controller_of(call).status()));
}

}  // namespace

Routes control_routes() {
  return {
      {"POST", "/pause", Access::admin, if_enabled<pause_engine>},
      {"POST", "/resume", Access::admin, if_enabled<resume_engine>},
      {"POST", "/sleep", Access::admin, if_enabled<sleep_engine>},
      {"POST", "/wake_up", Access::admin, if_enabled<wake_engine>},
      {"POST", "/abort_requests", Access::admin, if_enabled<abort_requests>},
      {"POST", "/reload_weights", Access::admin, if_enabled<reload_weights>},
      {"POST", "/collective_rpc", Access::admin, if_enabled<collective_rpc>},
      {"POST", "/update_weight_version", Access::admin, if_enabled<update_weight_version>},
      {"GET", "/is_paused", Access::api_key, is_paused},
      {"GET", "/is_sleeping", Access::api_key, is_sleeping},
      {"GET", "/weight_info", Access::api_key, weight_info},
  };
}

}  // namespace troupe::route
