#include "api/openai/dialect.hpp"

#include <algorithm>
#include <utility>

#include "api/openai/completion_writer.hpp"
#include "api/openai/request_parsing.hpp"

namespace troupe {
namespace {

template <Endpoint endpoint>
Generation parse_for(const Field& body, const Serving& serving) {
  auto [request, reply] =
      parse_generation_request(endpoint, body, serving.id_header, serving.limits, serving.chat);
  reply.skip_special_tokens = serving.skips_special_tokens(request);
  reply.tokens_as_ids = reply.tokens_as_ids.value_or(serving.tokens_as_ids);
  reply.message.on_tool_parse = serving.on_tool_parse;
  if (serving.force_include_usage) reply.include_usage = reply.continuous_usage_stats = true;
  Generation generation{std::move(request), reply.stream, extras_of(reply)};
  generation.writer =
      std::make_unique<CompletionWriter>(std::move(reply), serving.style, serving.tokenizer);
  return generation;
}

}  // namespace

const Dialect completions_dialect{parse_for<Endpoint::completions>, with_overflow_code,
                                  error_object};
const Dialect chat_dialect{parse_for<Endpoint::chat>, with_overflow_code, error_object};

ReplyExtras extras_of(const ReplyOptions& options) {
  const bool lists_prompt =
      options.return_token_ids || options.prompt_logprobs || (options.echo && options.logprobs);
  const int num_lists = options.endpoint == Endpoint::chat ? 1 : std::max(options.n, 0);
  return {.has_prompt_text = options.echo,
          .echo_bytes = escaped_size(options.message.echo),
          .num_prompt_lists = (lists_prompt ? num_lists : 0) + (options.return_prompt_text ? 1 : 0),
          .num_alternatives = std::max(options.logprobs, options.prompt_logprobs)};
}

RequestError with_overflow_code(const RequestError& error) {
  if (error.reason() != RejectReason::too_long) return error;
  return reworded(error, error.field(), std::string(error.what()) + " (context_length_exceeded)");
}

}  // namespace troupe
