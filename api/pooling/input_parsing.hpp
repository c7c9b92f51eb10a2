// Reads what the bodies of all the pooling routes share, and those that list their inputs.
#pragma once

#include <string_view>
#include <vector>

#include "api/chat/chat_options.hpp"
#include "api/field.hpp"
#include "api/pooling/task_prompts.hpp"
#include "core/request.hpp"
#include "core/request_limits.hpp"
#include "text/tokenizer.hpp"

namespace troupe::pooling {

/// What a parser knows beside the body.
struct Context {
  const Tokenizer& tokenizer;
  const RequestLimits& limits;
  const ChatOptions& chat;
  const TaskPrompts& task_prompts;
  std::string_view id_header;
};

/// A request that still lacks its prompts.
Request parse_shared_fields(const Field& body, PoolingTask task, std::string_view id_prefix,
                            const Context& context);

/// From `input` or `messages`: text, token ids or a chat, or a list of one of those.
std::vector<Prompt> parse_inputs(const Field& body, const Context& context);

/// The `task` of /pooling, which must be one of those `offered`. The first is the default.
PoolingTask parse_task(const Field& field, const std::vector<PoolingTask>& offered);

/// Refuses a list that is empty or has too many for one request, with `num_more` from elsewhere.
void check_num_inputs(const Field& list, const RequestLimits& limits, std::size_t num_more = 0);

/// Refuses a query whose copies, one in each prompt, would take too long to tokenize.
void check_copies(const Field& query, const Prompt& prompt, std::size_t num_copies);

/// The place in `words` of the one that a field holds. An absent field is the first.
int parse_word(const Field& field, const std::vector<std::string_view>& words);

}  // namespace troupe::pooling
