#include "api/responses/dialect.hpp"

#include <utility>

#include "api/openai/dialect.hpp"
#include "api/responses/request_parsing.hpp"
#include "api/responses/writer.hpp"

namespace troupe::responses {
namespace {

Generation parse(const Field& body, const Serving& serving) {
  auto [request, options] = parse_request(body, serving.id_header, serving.limits, serving.chat);
  options.message.on_tool_parse = serving.on_tool_parse;
  const int num_copies = options.stream ? 3 : 1;  // Two events open a stream, and one ends it.
  const ReplyExtras extras{.num_alternatives = request.logprobs,
                           .settings_bytes = num_copies * options.settings_bytes,
                           .stream_keeps_output = true};
  Generation generation{std::move(request), options.stream, extras};
  generation.writer = std::make_unique<Writer>(
      std::move(options), serving.style, TokenNames{serving.tokenizer, serving.tokens_as_ids});
  return generation;
}

RequestError reword(const RequestError& error) {
  const RequestError named = renamed(error, "max_tokens", "max_output_tokens");
  return with_overflow_code(renamed(named, "messages", "input"));
}

}  // namespace

const Dialect dialect{parse, reword, error_object, ToolParse::Api::responses};

}  // namespace troupe::responses
