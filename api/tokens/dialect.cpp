#include "api/tokens/dialect.hpp"

#include <algorithm>
#include <utility>

#include "api/openai/dialect.hpp"
#include "api/tokens/writer.hpp"
#include "text/syntax/reply_format.hpp"

namespace troupe::tokens {
namespace {

Generation parse(const Field& body, const Serving& serving) {
  auto [request, reply] = parse_request(body, serving.id_header, serving.limits);
  reply.include_usage = reply.include_usage || serving.force_include_usage;
  if (request.thinking_token_budget) {  // It counts between the markers of reasoning.
    request.reply_format = std::make_shared<const ReplyFormat>(
        ReplyFormat{.reasoning = serving.chat.reasoning, .unopened = serving.chat.unopened});
  }
  const ReplyExtras extras{.num_prompt_lists = reply.return_prompt || reply.prompt_logprobs ? 1 : 0,
                           .num_alternatives = std::max(request.logprobs, request.prompt_logprobs)};
  Generation generation{std::move(request), reply.stream, extras};
  generation.writer = std::make_unique<Writer>(std::move(reply), serving.style, serving.tokenizer);
  return generation;
}

RequestError reword(const RequestError& error) {
  return with_overflow_code(renamed(error, "prompt", "token_ids"));
}

}  // namespace

const Dialect dialect{parse, reword, error_object};

}  // namespace troupe::tokens
