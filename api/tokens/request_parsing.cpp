#include "api/tokens/request_parsing.hpp"

#include <utility>

#include "api/openai/sampling_parsing.hpp"

namespace troupe::tokens {

ParsedRequest parse_request(const Field& body, std::string_view id_header,
                            const RequestLimits& limits) {
  for (const char* name : {"features", "content_parts", "kv_transfer_params", "ec_transfer_params"})
    body[name].refuse_if_on();
  if (body["output_mode"].string().value_or("tokens") != "tokens")
    body["output_mode"].expect(R"("tokens", the only mode that is supported)");

  const Field sampling = body["sampling_params"];
  Request request = parse_sampling(sampling, limits);
  std::vector<TokenId> prompt = *body["token_ids"].required().integers();
  if (prompt.empty()) body["token_ids"].fail("must not be empty");
  request.prompts.emplace_back().content = std::move(prompt);
  request.id = parse_request_id("generate-tokens-", body, id_header);
  request.max_tokens = sampling["max_tokens"].integer();
  if (request.max_tokens && *request.max_tokens < 1) sampling["max_tokens"].expect("at least 1");
  request.logprobs = parse_num_alternatives(sampling["logprobs"], limits);
  if (const Field listed = sampling["logprob_token_ids"].if_on()) {
    request.logprob_token_ids = *listed.integers();
    request.logprobs = static_cast<int>(request.logprob_token_ids.size());
  }
  request.priority = body["priority"].integer64().value_or(request.priority);
  request.cache_salt = body["cache_salt"].string().value_or(request.cache_salt);

  ReplySettings reply{
      .id = request.id,
      .stream = body["stream"].boolean().value_or(false),
      .include_usage = body["stream_options"]["include_usage"].boolean().value_or(false),
      .return_prompt = body["return_token_ids"].boolean().value_or(false),
      .prompt_logprobs = request.prompt_logprobs,
      .has_logprobs = request.logprobs.has_value(),
      .are_alternatives_ranked = request.logprob_token_ids.empty()};
  if (reply.stream && reply.prompt_logprobs) sampling["prompt_logprobs"].fail("cannot be streamed");
  return {std::move(request), std::move(reply)};
}

}  // namespace troupe::tokens
