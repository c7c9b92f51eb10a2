// The body of /inference/v1/generate, and the JSON of the flags that routers and trainers set.
#pragma once

#include "actors/kv_events/config.hpp"
#include "actors/setup/overrides.hpp"
#include "api/tokens/rendering.hpp"
#include "api/tokens/request_parsing.hpp"
#include "core/support/json_file.hpp"
#include "tests/fuzz/request_target.hpp"

namespace troupe::fuzz {

inline bool check_tokens(std::string_view input) try {
  const json::value body = parse_json(input);
  if (!body.is_object()) return false;
  const RequestPolicy policy{.max_model_len = 2048, .num_tokens = encoder().tokenizer.size()};
  const Request request = tokens::parse_request(Field(body), "", policy.limits).request;
  validate(request, policy);
  json::value rendered = tokens::render(request, 0);
  Request again = tokens::parse_request(Field(rendered), "", policy.limits).request;
  again.id = request.id;
  require(json::value(tokens::render(again, 0)) == rendered, "a rendered request reads as another",
          to_json_text(rendered));
  return true;
} catch (const JsonError& error) {
  return check_refusal(error);
} catch (const RequestError& error) {
  return check_refusal(error);
}

inline Target tokens_target() {
  return {.check = check_tokens,
          .seeds = {R"({"token_ids": [1, 2], "request_id": "a", "cache_salt": "é", "priority": 0,
                        "sampling_params": {"n": 2, "max_tokens": 9, "logprobs": 1, "top_p": 0.5,
                        "stop": ["a"], "logit_bias": {"3": -1}, "output_kind": 2}})",
                    R"({"token_ids": [7], "stream": true, "stream_options": {"include_usage": true},
                        "features": null, "return_token_ids": true, "output_mode": "tokens",
                        "sampling_params": {"structured_outputs": {"regex": "a+"}, "seed": 1}})"},
          .words = {R"("prompt_logprobs")", R"("allowed_token_ids")", R"("choice")", R"("json")",
                    R"("min_tokens")", R"("presence_penalty")", R"("bad_words")"}};
}

inline bool check_flag_json(std::string_view input) try {
  const json::object merged = parse_json_file(
      with_overrides(R"({"a": 1, "text_config": {"b": 2}})", "config.json", input, "--flag"), "it");
  require(merged.contains("a"), "an override removed a setting", input);
  const std::optional<KvEventsConfig> config = parse_kv_events_config(input);
  if (!config) return true;
  require(config_of_replica(*config, 0).endpoint == config->endpoint, "an endpoint moved", input);
  require(config_of_replica(*config, 1).endpoint != config->endpoint ||
              config->endpoint.ends_with(":0"),
          "two replicas share an endpoint", input);
  return true;
} catch (const SetupError& error) {
  return check_refusal(error);
}

inline Target flag_json_target() {
  return {.check = check_flag_json,
          .seeds = {R"({"enable_kv_cache_events": true, "publisher": "zmq", "topic": "kv@é@m",
                        "endpoint": "tcp://*:5557", "replay_endpoint": "ipc:///tmp/a"})",
                    R"({"enable_kv_cache_events": true, "endpoint": "tcp://[::1]:0", "hwm": 9,
                        "buffer_steps": 0, "max_queue_size": 1})"},
          .words = {R"("text_config")", R"("null")", "65535", "NaN", "ipc://"}};
}

}  // namespace troupe::fuzz
