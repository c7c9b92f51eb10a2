#include "api/responses/dialect.hpp"

#include <algorithm>
#include <utility>

#include "api/openai/dialect.hpp"
#include "api/responses/request_parsing.hpp"
#include "api/responses/writer.hpp"

namespace troupe::responses {
namespace {

/// The field is there so that a long conversation can go on, so the reply needs room too.
int tokens_to_keep(std::optional<int> max_tokens, int max_model_len) {
  const int room = std::min(max_tokens.value_or(max_model_len / 4), max_model_len / 2);
  return max_model_len - room;
}

Generation parse(const Field& body, const Serving& serving) {
  auto [request, options] = parse_request(body, serving.id_header, serving.limits, serving.chat);
  if (body["truncation"].string() == "auto")
    request.truncate_prompt_tokens = tokens_to_keep(request.max_tokens, serving.max_model_len);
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
