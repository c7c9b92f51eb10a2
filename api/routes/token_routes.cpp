// The routes that turn a request into token ids, for a router, and that generate from those.
#include <boost/json/value.hpp>

#include "actors/server_port.hpp"
#include "api/anthropic/dialect.hpp"
#include "api/openai/dialect.hpp"
#include "api/responses/dialect.hpp"
#include "api/routes/generation.hpp"
#include "api/routes/request_body.hpp"
#include "api/routes/routes.hpp"
#include "api/tokens/dialect.hpp"
#include "api/tokens/rendering.hpp"
#include "core/intake/validation.hpp"
#include "core/support/json.hpp"

namespace troupe::route {
namespace {

/// Has a request's prompts tokenized, one after another, and then replies.
struct Rendering : std::enable_shared_from_this<Rendering> {
  Rendering(const Call& call, const Dialect& dialect)
      : engine(call.engine()), exchange(call.exchange), dialect(dialect) {}

  void tokenize_next() {
    const auto is_done = [&](const Prompt& prompt) {
      return std::holds_alternative<std::vector<TokenId>>(prompt.content);
    };
    while (next < request.prompts.size() && is_done(request.prompts[next])) ++next;
    if (next == request.prompts.size()) return reply();
    engine.tokenize(std::move(request.prompts[next]), [self = shared_from_this()](auto result) {
      if (const auto* error = std::get_if<RequestError>(&result)) return self->refuse(*error);
      self->request.prompts[self->next] = {std::get<0>(std::move(result))};
      self->tokenize_next();
    });
  }

  void reply() {
    try {
      ServerPort(engine).fit_prompts(request);
    } catch (const RequestError& error) {
      return refuse(error);
    }
    // The settings are written again for each prompt.
    std::int64_t num_bytes =
        std::ssize(request.prompts) * std::ssize(to_json_text(tokens::render_sampling(request)));
    for (const Prompt& prompt : request.prompts)
      num_bytes += std::ssize(std::get<std::vector<TokenId>>(prompt.content)) * bytes_per_value;
    exchange->send_json_later(num_bytes, [self = shared_from_this()] { return self->text(); });
  }

  std::string text() const {
    const bool is_list = &dialect == &completions_dialect;
    std::string out = is_list ? "[" : "";
    for (std::size_t index = 0; index < request.prompts.size(); ++index) {
      boost::json::object body = tokens::render(request, index);
      body["model"] = model;
      out.append(index > 0 ? "," : "").append(to_json_text(body));
    }
    return is_list ? std::move(out) + "]" : out;
  }

  void refuse(const RequestError& error) const { exchange->send_error(dialect.reword(error)); }

  Engine& engine;
  std::shared_ptr<Exchange> exchange;
  const Dialect& dialect;
  Request request;
  std::string model;
  std::size_t next = 0;
};

template <const Dialect& dialect>
void render(const Call& call) {
  const auto rendering = std::make_shared<Rendering>(call, dialect);
  const Serving serving = serving_for(call, dialect.counts_as);
  Generation parsed = parse_body(call, [&](const Field& body) {
    rendering->model = body["model"].if_on().string().value_or(serving.style.model);
    return dialect.parse(body, serving);
  });
  Request& request = rendering->request = std::move(parsed.request);
  request.is_streamed = parsed.is_streamed;
  try {
    validate(request, ServerPort(call.engine()).policy());
  } catch (const RequestError& error) {
    return rendering->refuse(error);
  }
  rendering->tokenize_next();
}

void generate_tokens(const Call& call) {
  generate(call, tokens::dialect);
}

}  // namespace

Routes token_routes() {
  return {
      {"POST", "/inference/v1/generate", Access::api_key, generate_tokens, true},
      {"POST", "/v1/completions/render", Access::api_key, render<completions_dialect>},
      {"POST", "/v1/chat/completions/render", Access::api_key, render<chat_dialect>},
      {"POST", "/v1/responses/render", Access::api_key, render<responses::dialect>},
      {"POST", "/v1/messages/render", Access::api_key, render<anthropic::dialect>, false,
       anthropic::dialect.error_form},
  };
}

}  // namespace troupe::route
