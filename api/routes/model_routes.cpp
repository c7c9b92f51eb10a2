// The routes that use the model or its tokenizer.
#include <ctime>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "actors/server_port.hpp"
#include "api/chat/tool_parsing.hpp"
#include "api/openai/dialect.hpp"
#include "api/openai/prompt_parsing.hpp"
#include "api/openai/sampling_parsing.hpp"
#include "api/routes/generation.hpp"
#include "api/routes/request_body.hpp"
#include "api/routes/routes.hpp"
#include "core/intake/validation.hpp"
#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
#include "core/support/working_memory.hpp"

namespace troupe::route {
namespace {

namespace json = boost::json;

Prompt parse_single_prompt(const Field& body, const ChatOptions& options, int max_nesting) {
  refuse_unsupported_fields(body);
  if (body["messages"])
    return parse_chat(body, parse_tools(body["tools"].if_on()), options, max_nesting);
  if (!body["prompt"]) body["prompt"].fail("or messages is required");
  return {*body["prompt"].string(), body["add_special_tokens"].boolean()};
}

/// The reply of /tokenize, written straight as text: as a tree of JSON values it would take
/// several times the memory.
struct TokensReply {
  const Engine& engine;
  std::vector<TokenId> tokens;
  bool with_spellings;

  std::int64_t size_bytes() const {
    std::int64_t size = std::ssize(tokens) * bytes_per_value;
    if (!with_spellings) return size;
    constexpr int punctuation = 3;
    for (const TokenId token : tokens)
      size += escaped_size(engine.tokenizer().spelling(token)) + punctuation;
    return size;
  }

  std::string text(std::int64_t num_bytes) const {
    std::string out = fmt::format(R"({{"count":{},"max_model_len":{},"tokens":[)", tokens.size(),
                                  engine.info().max_model_len);
    out.reserve(2 * out.size() + num_bytes);
    for (const char* separator = ""; const TokenId token : tokens)
      out.append(std::exchange(separator, ",")).append(std::to_string(token));
    if (!with_spellings) return std::move(out) + R"(],"token_strs":null})";
    out += R"(],"token_strs":[)";
    for (const char* separator = ""; const TokenId token : tokens)
      out.append(std::exchange(separator, ","))
          .append(to_json_text(json::value(engine.tokenizer().spelling(token))));
    out += "]}";
    return out;
  }
};

/// The reply of /detokenize.
std::string text_reply(const Tokenizer& tokenizer, std::span<const TokenId> tokens,
                       const ApiOptions& options) {
  const WorkingMemory memory(options.max_working_bytes);
  return to_json_text(json::object{{"prompt", tokenizer.decode(tokens)}});
}

void completions(const Call& call) {
  generate(call, completions_dialect);
}

void chat_completions(const Call& call) {
  generate(call, chat_dialect);
}

json::object model_entry(const Call& call, std::string_view name) {
  return {{"id", name},
          {"object", "model"},
          {"created", std::time(nullptr)},
          {"owned_by", "troupe"},
          {"root", call.options.model_source},
          {"parent", nullptr},
          {"max_model_len", call.engine().info().max_model_len}};
}

json::object adapter_entry(const Call& call, const Adapter& adapter) {
  json::object entry = model_entry(call, adapter.name);
  entry["root"] = to_valid_utf8(adapter.path);
  entry["parent"] = call.options.model_names.front();
  return entry;
}

void models(const Call& call) {
  json::array entries;
  for (const std::string& name : call.options.model_names)
    entries.push_back(model_entry(call, name));
  for (const AdapterPtr& adapter : call.engine().adapters())
    entries.push_back(adapter_entry(call, *adapter));
  call.exchange->send_json({{"object", "list"}, {"data", std::move(entries)}});
}

void model(const Call& call) {
  const AdapterPtr adapter = require_served(call, call.parameter);
  call.exchange->send_json(adapter ? adapter_entry(call, *adapter)
                                   : model_entry(call, call.parameter));
}

void tokenize(const Call& call) {
  Engine& engine = call.engine();
  bool with_spellings = false;
  Prompt prompt = parse_body(call, [&](const Field& body) {
    with_spellings = body["return_token_strs"].boolean().value_or(false);
    return parse_single_prompt(body, call.options.chat, ServerPort(engine).limits().max_nesting);
  });
  engine.tokenize(
      std::move(prompt), [exchange = call.exchange, &engine, with_spellings](auto result) {
        if (const auto* error = std::get_if<RequestError>(&result))
          return exchange->send_error(*error);
        TokensReply reply{engine, std::get<0>(std::move(result)), with_spellings};
        const std::int64_t num_bytes = reply.size_bytes();
        exchange->send_json_later(
            num_bytes, [reply = std::move(reply), num_bytes] { return reply.text(num_bytes); });
      });
}

void detokenize(const Call& call) {
  const Tokenizer& tokenizer = call.engine().tokenizer();
  const std::vector<TokenId> tokens =
      parse_body(call, [](const Field& body) { return *body["tokens"].required().integers(); });
  validate_token_ids("tokens", tokens, tokenizer.size());
  call.exchange->responder().share().claim(escaped_size(tokens, tokenizer), "its reply");
  call.exchange->send(200, "application/json", text_reply(tokenizer, tokens, call.options));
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

}  // namespace

Routes model_routes() {
  return {
      {"POST", "/v1/completions", Access::api_key, completions, true},
      {"POST", "/v1/chat/completions", Access::api_key, chat_completions, true},
      {"GET", "/v1/models", Access::api_key, models},
      {"GET", "/v1/models/{id}", Access::api_key, model},
      {"POST", "/tokenize", Access::api_key, tokenize},
      {"POST", "/detokenize", Access::api_key, detokenize},
      {"GET", "/tokenizer_info", Access::api_key, tokenizer_info},
      {"POST", "/reset_prefix_cache", Access::admin, reset_prefix_cache},
  };
}

}  // namespace troupe::route
