#include "api/pooling/task_prompts.hpp"

#include <string_view>

#include "api/pooling/input_parsing.hpp"

namespace troupe::pooling {
namespace {

using PromptNames = std::vector<std::string_view>;

/// The name of a saved prompt, or one of `known`.
std::string_view parse_prompt_name(const Field& field, const TaskPrompts& saved,
                                   PromptNames known) {
  for (const auto& [name, prompt] : saved) {
    if (!name.empty()) known.push_back(name);
  }
  return known[parse_word(field, known)];
}

/// The first of them that is saved, or else the default.
std::string find_prompt(const TaskPrompts& saved, PromptNames names) {
  names.emplace_back();
  for (const std::string_view name : names) {
    if (const auto found = saved.find(std::string(name)); found != saved.end())
      return found->second;
  }
  return "";
}

}  // namespace

void add_task_prompt(const Field& body, const TaskPrompts& saved, std::vector<Prompt>& prompts) {
  const Field field = body["prompt_name"];
  const std::string_view name = parse_prompt_name(field, saved, {""});
  if (field && name.empty()) return;
  const std::string prefix = find_prompt(saved, {name});
  for (Prompt& prompt : prompts) {
    if (auto* text = std::get_if<std::string>(&prompt.content)) {
      text->insert(0, prefix);
    } else if (field) {
      field.fail("goes only with text, and not with token ids or messages");
    }
  }
}

std::string parse_input_type(const Field& field, const TaskPrompts& saved) {
  if (!field) return find_prompt(saved, {});
  // Cohere's clients must name one of its own four types, whatever the model calls its prompts.
  const std::string_view name = parse_prompt_name(
      field, saved, {"search_query", "search_document", "classification", "clustering"});
  if (name == "search_query") return find_prompt(saved, {name, "query"});
  if (name == "search_document") return find_prompt(saved, {name, "document", "passage", "corpus"});
  return find_prompt(saved, {name});
}

}  // namespace troupe::pooling
