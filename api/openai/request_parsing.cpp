#include "api/openai/request_parsing.hpp"

#include <algorithm>
#include <utility>

#include <boost/json/value.hpp>

#include "api/chat/chat_parsing.hpp"
#include "api/chat/tool_parsing.hpp"
#include "api/openai/prompt_parsing.hpp"
#include "api/openai/sampling_parsing.hpp"

namespace troupe {
namespace {

constexpr int default_completion_tokens = 16;

std::optional<int> parse_max_tokens(const Field& body, bool echo) {
  const Field field =
      body["max_completion_tokens"] ? body["max_completion_tokens"] : body["max_tokens"];
  const std::optional<int> count = field.integer();
  if (count && *count < (echo ? 0 : 1)) field.expect("at least 1, or 0 with echo");
  return count;
}

void parse_completion_fields(const Field& body, const RequestLimits& limits, Request& request,
                             ReplyOptions& reply) {
  if (body["tools"].is_on()) body["tools"].fail("is supported only on /v1/chat/completions");
  request.prompts = parse_prompts(body);
  request.logprobs = parse_num_alternatives(body["logprobs"], limits);
  reply.echo = body["echo"].boolean().value_or(false);
  request.max_tokens = parse_max_tokens(body, reply.echo).value_or(default_completion_tokens);
  if (!reply.echo) return;
  request.prompt_logprobs = std::max(request.prompt_logprobs, request.logprobs);
  for (const Prompt& prompt : request.prompts) {
    const auto* text = std::get_if<std::string>(&prompt.content);
    reply.prompt_texts.push_back(
        text != nullptr && !request.truncate_prompt_tokens ? std::optional(*text) : std::nullopt);
  }
}

ToolUse parse_tool_use(const Field& body) {
  const Field choice = body["tool_choice"];
  ToolUse use{.tools = parse_tools(body["tools"].if_on()),
              .choice = parse_tool_choice(choice),
              .parallel_calls = body["parallel_tool_calls"].boolean().value_or(true)};
  if (use.choice != ToolChoice::named || use.tools.empty()) return use;
  if (choice["type"].string().value_or("function") != "function")
    choice["type"].expect("\"function\"");
  use.name_tool(choice["function"]["name"]);
  return use;
}

void parse_chat_fields(const Field& body, const RequestLimits& limits, const ChatOptions& options,
                       Request& request, ReplyOptions& reply) {
  ToolUse use = parse_tool_use(body);
  request.prompts.push_back(parse_chat(body, use.tools, options, limits.max_nesting));
  const bool echoes = body["echo"].boolean().value_or(false);
  request.max_tokens = parse_max_tokens(body, echoes);
  const int num_top = parse_num_alternatives(body["top_logprobs"], limits).value_or(0);
  if (body["logprobs"].boolean().value_or(false)) {
    request.logprobs = num_top;
  } else if (num_top != 0) {
    body["top_logprobs"].fail("needs logprobs to be true");
  }
  reply.return_prompt_text = body["return_prompt_text"].boolean().value_or(false);
  reply.message = parse_message_format(body, std::move(use), options, request);
  const ChatMessage& last = std::get<Chat>(request.prompts.front().content).messages.back();
  if (echoes && last.role == "assistant") reply.message.echo = last.content.value();
}

void parse_listed_tokens(const Field& field, Request& request) {
  if (!field.is_on()) return;
  if (!request.logprobs) field.fail("needs logprobs to be set");
  request.logprob_token_ids = *field.integers();
  request.logprobs = static_cast<int>(request.logprob_token_ids.size());
}

/// The engine would refuse too many as well, but only after they were converted.
void check_num_choices(Endpoint endpoint, const Field& body, const RequestLimits& limits) {
  const int n = body["n"].integer().value_or(1);
  const auto num_prompts = endpoint == Endpoint::chat ? 1 : count_prompts(body);
  validate_num_choices(std::max<std::int64_t>(num_prompts, 1) * std::max(n, 1), limits);
}

ReplyOptions parse_reply_options(Endpoint endpoint, const Field& body,
                                 const RequestLimits& limits) {
  ReplyOptions reply{.endpoint = endpoint,
                     .stream = body["stream"].boolean().value_or(false),
                     .return_token_ids = body["return_token_ids"].boolean().value_or(false),
                     .tokens_as_ids = body["return_tokens_as_token_ids"].boolean(),
                     .prompt_logprobs = parse_num_alternatives(body["prompt_logprobs"], limits)};
  reply.return_weight_versions = body["return_weight_versions"].boolean().value_or(false);
  const Field options = body["stream_options"];
  if (options.is_on() && !reply.stream) options.fail("needs stream to be true");
  if (reply.prompt_logprobs > 0 && reply.stream)
    body["prompt_logprobs"].fail("cannot be streamed unless it is 0");
  reply.include_usage = options["include_usage"].boolean().value_or(false);
  reply.continuous_usage_stats =
      reply.include_usage && options["continuous_usage_stats"].boolean().value_or(false);
  return reply;
}

}  // namespace

GenerationRequest parse_generation_request(Endpoint endpoint, const Field& body,
                                           std::string_view id_header, const RequestLimits& limits,
                                           const ChatOptions& chat) {
  check_num_choices(endpoint, body, limits);
  GenerationRequest parsed{parse_sampling(body, limits),
                           parse_reply_options(endpoint, body, limits)};
  auto& [request, reply] = parsed;
  if (endpoint == Endpoint::chat) {
    parse_chat_fields(body, limits, chat, request, reply);
  } else {
    parse_completion_fields(body, limits, request, reply);
  }
  parse_listed_tokens(body["logprob_token_ids"], request);
  request.id =
      parse_request_id(endpoint == Endpoint::chat ? "chatcmpl-" : "cmpl-", body, id_header);
  reply.id = request.id;
  reply.n = request.n;
  reply.logprobs = request.logprobs;
  return parsed;
}

}  // namespace troupe
