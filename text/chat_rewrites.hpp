// Other ways to say the same conversation, for a template that cannot take it as it came.
#pragma once

#include <vector>

#include "text/chat_turn.hpp"

namespace troupe {

// Each says whether it changed anything. What it makes lives in `heap`.

/// vLLM's rule: `developer` becomes `system`, and then `gather_system_turns`.
bool rename_developer_turns(jinja::Heap& heap, std::vector<Turn>& turns);

/// If a system message is not the first, all become one at the front, joined by blank lines.
bool gather_system_turns(jinja::Heap& heap, std::vector<Turn>& turns);

/// The system message at the front becomes the start of the first user message.
bool fold_system_turn(jinja::Heap& heap, std::vector<Turn>& turns);

/// The arguments of calls become JSON text, as they are in the API.
bool write_arguments_as_text(jinja::Heap& heap, std::vector<Turn>& turns);

/// A message with several calls becomes one for each, followed by that call's result.
bool split_parallel_calls(jinja::Heap& heap, std::vector<Turn>& turns);

/// A reply with neither text nor a call, such as one cut short in its reasoning, gets a space.
bool fill_empty_replies(jinja::Heap& heap, std::vector<Turn>& turns);

/// Replies lose their reasoning.
bool drop_reasoning(jinja::Heap& heap, std::vector<Turn>& turns);

}  // namespace troupe
