// What each route does.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "actors/engine.hpp"
#include "api/chat/chat_options.hpp"
#include "api/http/cors.hpp"
#include "api/http/exchange.hpp"
#include "api/routes/tenant.hpp"
#include "metrics/exposition.hpp"

namespace troupe {

struct ApiOptions {
  std::vector<std::string> model_names;  ///< What `model` may be. Replies give the first.
  std::string model_source;              ///< The folder or hub name.
  std::vector<std::string> api_keys;     ///< Empty leaves every route open.
  bool per_request_metrics = true;
  bool prompt_tokens_details = true;  ///< Whether clients learn how much was cached.
  ChatFlags chat_flags;
  ChatOptions chat;  ///< Set once the model has loaded, and not to be read before.
  CorsOptions cors;
  std::int64_t max_working_bytes = 1 << 30;  ///< To parse a body, or to detokenize.
};

/// A request that has reached its route. A route throws RequestError, or replies sooner or later.
struct Call {
  const ApiOptions& options;
  Exposition& exposition;  ///< For use on the server's lane alone.
  Engine* engine_if_loaded;
  std::shared_ptr<Exchange> exchange;
  std::string_view parameter;  ///< The end of the path, decoded, where the pattern has one.
  std::string_view route;      ///< The pattern.
  const Tenant& tenant;        ///< On an open route it may be nobody: no name, and no admin.

  /// Throws a RequestError while the model loads.
  Engine& engine() const;
};

namespace route {

void completions(const Call& call);
void chat_completions(const Call& call);
void models(const Call& call);
void tokenize(const Call& call);
void detokenize(const Call& call);
void tokenizer_info(const Call& call);
void reset_prefix_cache(const Call& call);

void health(const Call& call);
void live(const Call& call);
void version(const Call& call);
void load(const Call& call);

void metrics(const Call& call);
void metrics_json(const Call& call);
void requests(const Call& call);
void request(const Call& call);
void dashboard(const Call& call);

}  // namespace route
}  // namespace troupe
