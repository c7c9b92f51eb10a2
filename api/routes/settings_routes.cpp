// The routes by which trainers and routers learn how the server is set up.
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/json/value.hpp>

#include "actors/server_port.hpp"
#include "api/routes/query.hpp"
#include "api/routes/routes.hpp"
#include "core/support/json.hpp"

namespace troupe::route {
namespace {

namespace json = boost::json;

json::object model_settings(const Call& call, const EngineOptions& options) {
  json::object model{{"model", call.options.model_source},
                     {"served_model_name", call.options.model_names.front()},
                     {"max_model_len", call.engine().info().max_model_len},
                     {"dtype", options.dtype},
                     {"quantization", nullptr},
                     {"logprobs_mode", options.logprobs_mode},
                     {"max_logprobs", ServerPort(call.engine()).limits().max_logprobs},
                     {"return_sampling_mask", false}};
  if (!options.quantization.empty()) model["quantization"] = options.quantization;
  return model;
}

/// Those of vLLM's settings that mean the same here.
json::object vllm_config(const Call& call) {
  const EngineInfo& info = call.engine().info();
  const EngineOptions& options = ServerPort(call.engine()).options();
  json::object config{{"lora_config", nullptr}, {"weight_transfer_config", nullptr}};
  config["model_config"] = model_settings(call, options);
  config["parallel_config"] = json::object{{"tensor_parallel_size", info.tensor_parallel_size},
                                           {"data_parallel_size", info.data_parallel_size},
                                           {"pipeline_parallel_size", 1}};
  config["cache_config"] = json::object{{"block_size", info.block_size},
                                        {"num_gpu_blocks", info.kv_cache_rows()},
                                        {"cache_dtype", info.kv_cache_dtype},
                                        {"enable_prefix_caching", info.enable_prefix_caching}};
  config["scheduler_config"] = json::object{{"max_num_seqs", info.max_num_seqs},
                                            {"max_num_batched_tokens", info.max_num_batched_tokens},
                                            {"policy", info.scheduling_policy}};
  if (options.enable_lora) {
    config["lora_config"] =
        json::object{{"max_loras", options.max_loras},
                     {"max_lora_rank", ServerPort(call.engine()).max_lora_rank()}};
  }
  return config;
}

void server_info(const Call& call) {
  const Query query(call.exchange->request().query);
  json::value config = vllm_config(call);
  if (query.choice("config_format", {"text", "json"}).value_or(0) == 0)
    config = to_json_text(config);
  json::object reply{{"vllm_env", json::object()}, {"system_env", json::object()}};
  reply["vllm_config"] = std::move(config);
  call.exchange->send_json(reply);
}

void get_world_size(const Call& call) {
  const EngineInfo& info = call.engine().info();
  const std::string query = boost::to_lower_copy(call.exchange->request().query);
  const int num_replicas =
      Query(query).flag("include_dp").value_or(true) ? info.data_parallel_size : 1;
  call.exchange->send_json(json::object{{"world_size", info.tensor_parallel_size * num_replicas}});
}

void kv_event_sources(const Call& call) {
  json::object sources;
  for (const KvEventsConfig& config : ServerPort(call.engine()).kv_event_sources()) {
    json::object source{{"enable_kv_cache_events", true},
                        {"publisher", "zmq"},
                        {"endpoint", config.endpoint},
                        {"replay_endpoint", nullptr},
                        {"buffer_steps", config.buffer_steps},
                        {"hwm", config.hwm},
                        {"max_queue_size", config.max_queue_size},
                        {"topic", config.topic}};
    if (config.replay_endpoint) source["replay_endpoint"] = *config.replay_endpoint;
    sources.emplace(std::to_string(sources.size()), std::move(source));
  }
  call.exchange->send_json(sources);
}

/// They hold what images give, so a server of text has nothing in them.
void reset_image_cache(const Call& call) {
  call.exchange->send(200, "", "");
}

}  // namespace

Routes settings_routes() {
  return {
      {"GET", "/server_info", Access::admin, server_info},
      {"GET", "/get_world_size", Access::api_key, get_world_size},
      {"GET", "/kv_event_sources", Access::admin, kv_event_sources},
      {"POST", "/reset_encoder_cache", Access::admin, reset_image_cache},
      {"POST", "/reset_mm_cache", Access::admin, reset_image_cache},
  };
}

}  // namespace troupe::route
