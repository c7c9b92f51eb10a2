// Chooses which of an embedder's saved prompts, such as "query: ", goes in front of a text.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "api/field.hpp"
#include "core/request.hpp"

namespace troupe::pooling {

/// By name. The model's default, if it has one, is also under the empty name.
using TaskPrompts = std::map<std::string, std::string>;

/// Puts the one that `prompt_name` asks for in front of each text. Ids and chats get none.
void add_task_prompt(const Field& body, const TaskPrompts& saved, std::vector<Prompt>& prompts);

/// The one that Cohere's `input_type` asks for.
std::string parse_input_type(const Field& field, const TaskPrompts& saved);

}  // namespace troupe::pooling
