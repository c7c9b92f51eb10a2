// The routes that use the model or its tokenizer.
#include <algorithm>
#include <ctime>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "actors/server_port.hpp"
#include "api/generation.hpp"
#include "api/prompt_parsing.hpp"
#include "api/routes.hpp"
#include "core/json.hpp"
#include "core/validation.hpp"

namespace troupe::route {
namespace {

namespace json = boost::json;

/// The body of a request that may name a model.
json::value read_body(const Call& call) {
  json::value body = call.exchange->take_json_body(ServerPort(call.engine()).limits().max_nesting);
  const std::string model = Field(body)["model"].string().value_or("");
  const std::vector<std::string>& served = call.options.model_names;
  if (model.empty() || std::ranges::count(served, model) > 0) return body;
  throw RequestError("model",
                     fmt::format("the model {} does not exist; this server has {}", quote(model),
                                 quote(served.front())),
                     RejectReason::unknown_model);
}

void start_generation(const Call& call, Endpoint endpoint) {
  Engine& engine = call.engine();
  try {
    const json::value body = read_body(call);
    GenerationRequest parsed = parse_generation_request(
        endpoint, Field(body), call.exchange->request().header("x-request-id"),
        ServerPort(engine).limits(), call.options.chat);
    parsed.reply.model = call.options.model_names.front();
    parsed.reply.include_metrics = call.options.per_request_metrics;
    generate(engine, std::move(parsed), call.exchange);
  } catch (const RequestError& error) {
    ServerPort(engine).count_rejection(error.reason());
    throw;
  }
}

Prompt parse_single_prompt(const Field& body) {
  refuse_unsupported_fields(body);
  if (body["messages"]) return parse_chat(body);
  if (!body["prompt"]) body["prompt"].fail("or messages is required");
  return {*body["prompt"].string(), body["add_special_tokens"].boolean()};
}

json::object tokens_object(const Engine& engine, const std::vector<TokenId>& tokens,
                           bool with_spellings) {
  json::object reply{{"count", tokens.size()}, {"max_model_len", engine.info().max_model_len}};
  reply["tokens"] = json::array(tokens.begin(), tokens.end());
  if (!with_spellings) return reply;
  json::array& spellings = reply["token_strs"].emplace_array();
  spellings.reserve(tokens.size());
  for (const TokenId token : tokens) spellings.emplace_back(engine.tokenizer().spelling(token));
  return reply;
}

}  // namespace

void completions(const Call& call) {
  start_generation(call, Endpoint::completions);
}

void chat_completions(const Call& call) {
  start_generation(call, Endpoint::chat);
}

void models(const Call& call) {
  json::array entries;
  for (const std::string& name : call.options.model_names) {
    entries.push_back({{"id", name},
                       {"object", "model"},
                       {"created", std::time(nullptr)},
                       {"owned_by", "troupe"},
                       {"root", call.options.model_source},
                       {"parent", nullptr},
                       {"max_model_len", call.engine().info().max_model_len}});
  }
  call.exchange->send_json({{"object", "list"}, {"data", std::move(entries)}});
}

void tokenize(const Call& call) {
  Engine& engine = call.engine();
  const json::value body = read_body(call);
  const bool with_spellings = Field(body)["return_token_strs"].boolean().value_or(false);
  engine.tokenize(parse_single_prompt(Field(body)), [exchange = call.exchange, &engine,
                                                     with_spellings](auto result) {
    if (const auto* error = std::get_if<RequestError>(&result)) return exchange->send_error(*error);
    const auto num_values = std::ssize(std::get<0>(result)) * (with_spellings ? 2 : 1);
    exchange->send_json_later(num_values,
                              [&engine, with_spellings, tokens = std::get<0>(std::move(result))] {
                                return tokens_object(engine, tokens, with_spellings);
                              });
  });
}

void detokenize(const Call& call) {
  const Tokenizer& tokenizer = call.engine().tokenizer();
  const json::value body = read_body(call);
  const std::vector<TokenId> tokens = *Field(body)["tokens"].required().integers();
  validate_token_ids("tokens", tokens, tokenizer.size());
  std::int64_t num_bytes = 0;
  for (const TokenId token : tokens) num_bytes += std::ssize(tokenizer.token_bytes(token));
  call.exchange->responder().share().claim(num_bytes, "its reply");
  call.exchange->send_json(json::object{{"prompt", tokenizer.decode(tokens)}});
}

void tokenizer_info(const Call& call) {
  const TokenizerConfig& config = ServerPort(call.engine()).tokenizer_config();
  json::object reply;
  for (const auto& [name, token] : config.special_tokens) reply[name] = token;
  if (config.chat_template) reply["chat_template"] = *config.chat_template;
  call.exchange->send_json(reply);
}

void reset_prefix_cache(const Call& call) {
  call.engine().reset_prefix_cache();
  call.exchange->send_json(json::object{{"success", true}});
}

}  // namespace troupe::route
