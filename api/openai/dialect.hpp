// OpenAI's completions and chat completions.
#pragma once

#include "api/dialect/dialect.hpp"
#include "api/openai/reply_options.hpp"

namespace troupe {

extern const Dialect completions_dialect;
extern const Dialect chat_dialect;

ReplyExtras extras_of(const ReplyOptions& options);

/// LangChain and others know an overflow of the context by OpenAI's code for it. An error's `code`
/// is its status here, as in vLLM, so the word ends the message.
RequestError with_overflow_code(const RequestError& error);

}  // namespace troupe
