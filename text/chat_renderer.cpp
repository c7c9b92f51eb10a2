#include "text/chat_renderer.hpp"

#include <algorithm>
#include <array>

#include "text/jinja/error.hpp"
#include "text/jinja/interpreter.hpp"
#include "text/jinja/strings.hpp"

namespace troupe {
namespace {

using jinja::Entry;
using jinja::Heap;
using jinja::Value;

/// Added to the last message to find where it ends in the prompt. The space shows whether the
/// template trims it. The text is that of transformers, since a template can see it.
constexpr std::string_view continuation_tag = "CONTINUE_FINAL_MESSAGE_TAG ";

/// `suffix` goes after the last text.
Value content_value(Heap& heap, const Turn& turn, std::string_view suffix) {
  if (!turn.parts) return heap.concatenate(*turn.text, suffix);
  jinja::SequenceBuilder parts(heap);
  const auto add = [&](std::string_view text) {
    parts.add(make_dict(heap, std::array{Entry{"type", "text"}, Entry{"text", text}}));
  };
  for (const std::string_view& part : *turn.parts)
    add(&part == &turn.parts->back() ? heap.concatenate(part, suffix) : part);
  if (turn.parts->empty() && !suffix.empty()) add(suffix);
  return parts.finish();
}

Value message_value(Heap& heap, const Turn& turn, std::string_view content_suffix) {
  std::vector<Entry> fields = {{"role", turn.role}};
  if (turn.text) fields.push_back({"content", content_value(heap, turn, content_suffix)});
  fields.insert(fields.end(), turn.fields.begin(), turn.fields.end());
  if (turn.field("thinking") != nullptr)  // It is the first of the other fields.
    std::rotate(fields.begin(), fields.end() - std::ssize(turn.fields),
                fields.end() - std::ssize(turn.fields) + 1);
  return make_dict(heap, fields);
}

void cut_at_continuation(Heap& heap, std::string& prompt, const Turn& last) {
  using jinja::Side;
  const std::size_t end = prompt.rfind(strip_space(continuation_tag, Side::right));
  const bool has_parts = last.parts && !last.parts->empty();
  const std::string_view content =
      strip_space(has_parts ? last.parts->back() : last.text.value_or(""), Side::both);
  if (end == std::string::npos || search(heap, prompt, content, Side::left) == std::string::npos) {
    refuse_chat(
        "continue_final_message is set, but the chat template drops text of the last message");
  }
  const bool trimmed = !std::string_view(prompt).substr(end).starts_with(continuation_tag);
  prompt.resize(end);
  if (trimmed) prompt.resize(strip_space(prompt, Side::right).size());
}

}  // namespace

std::string ChatRenderer::render(std::span<const Turn> turns, bool continues) {
  Heap heap(jinja::Limits{.nesting = inputs_.max_nesting()});
  try {
    std::string prompt = render_in(heap, turns, continues);
    steps_ += heap.steps();
    return prompt;
  } catch (...) {
    steps_ += heap.steps();
    throw;
  }
}

TrialResult ChatRenderer::try_forms(std::span<const Turn> turns) {
  return try_content_forms(turns,
                           [this](std::span<const Turn> marked) -> std::optional<std::string> {
                             constexpr std::size_t limit = jinja::Limits{}.steps;
                             if (steps_ > limit)
                               jinja::fail("the rendering passed the limit of {} steps", limit);
                             try {
                               return render(marked, false);
                             } catch (const jinja::Refusal&) {
                               return std::nullopt;
                             } catch (const jinja::TemplateError&) {
                               return std::nullopt;
                             }
                           });
}

std::string ChatRenderer::render_in(Heap& heap, std::span<const Turn> turns, bool continues) {
  heap.charge_memory(inputs_.memory_bytes());
  jinja::SequenceBuilder messages(heap);
  for (const Turn& turn : turns) {
    const bool is_continued = continues && &turn == &turns.back();
    messages.add(message_value(heap, turn, is_continued ? continuation_tag : ""));
  }
  variables_.front().value = messages.finish();
  std::string prompt = jinja::render(heap, program_.body, variables_);
  if (continues) cut_at_continuation(heap, prompt, turns.back());
  return prompt;
}

}  // namespace troupe
