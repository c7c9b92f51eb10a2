#include "api/anthropic/dialect.hpp"

#include <algorithm>
#include <utility>

#include <boost/json/value.hpp>

#include "api/anthropic/request_parsing.hpp"
#include "api/anthropic/writer.hpp"

namespace troupe::anthropic {
namespace {

Generation parse(const Field& body, const Serving& serving) {
  auto [request, options] = parse_request(body, serving.id_header, serving.limits, serving.chat);
  // Clients must send a limit, and their defaults are made for far longer contexts.
  request.max_tokens = std::min(*request.max_tokens, serving.max_model_len);
  options.message.on_tool_parse = serving.on_tool_parse;
  Generation generation{std::move(request), options.stream};
  generation.writer =
      std::make_unique<Writer>(std::move(options), serving.style, serving.tokenizer);
  return generation;
}

/// Claude Code and LangChain know an overflow of the context by these first words.
RequestError reword(const RequestError& error) {
  if (error.reason() == RejectReason::too_long)
    return reworded(error, error.field(), std::string("prompt is too long: ") + error.what());
  return renamed(error, "stop", "stop_sequences");
}

}  // namespace

const Dialect dialect{parse, reword, error_body};

}  // namespace troupe::anthropic
