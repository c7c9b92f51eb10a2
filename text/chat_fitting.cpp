#include "text/chat_fitting.hpp"

#include <optional>

#include <fmt/core.h>

#include "core/support/json.hpp"
#include "text/chat_rewrites.hpp"

namespace troupe {
namespace {

/// Instructions may have been joined, or put before a user's text.
void require_at_end(const Turn& continued, const Turn& last) {
  const bool is_same =
      last.index == continued.index || (last.is_instruction() && continued.is_instruction());
  if (is_same && last.text.value_or("").ends_with(continued.text.value_or(""))) return;
  refuse_chat(fmt::format(
      "continue_final_message is set, but messages[{}], whose role is {}, has to move from the end "
      "of the chat for the chat template to read it; end with a message in another role",
      continued.index, quote(continued.role)));
}

/// Moves instructions until the template leaves nothing out. Other text has nowhere to go.
std::string render_all_text(jinja::Heap& heap, ChatRenderer& renderer, std::vector<Turn>& turns,
                            const std::optional<Turn>& continued) {
  for (;;) {
    if (continued) require_at_end(*continued, turns.back());
    const auto [formed, lost] = renderer.try_forms(turns);
    if (lost.empty() || renderer.program().picks_messages)
      return renderer.render(formed, continued.has_value());
    const Turn first = *lost.front();
    if (first.is_instruction() &&
        (rename_developer_turns(heap, turns) || gather_system_turns(heap, turns) ||
         fold_system_turn(heap, turns))) {
      continue;
    }
    refuse_chat(fmt::format(
        "the chat template leaves out the text of messages[{}], whose role is {}, so the model "
        "would not see it; send it in another role, or start the server with --chat-template",
        first.index, quote(first.role)));
  }
}

/// Unset if the rewrite changes nothing, or does not help.
std::optional<std::string> render_after(bool (*rewrite)(jinja::Heap&, std::vector<Turn>&),
                                        jinja::Heap& heap, ChatRenderer& renderer,
                                        std::vector<Turn>& turns,
                                        const std::optional<Turn>& continued) try {
  if (!rewrite(heap, turns)) return std::nullopt;
  return render_all_text(heap, renderer, turns, continued);
} catch (const std::runtime_error&) {
  return std::nullopt;
}

}  // namespace

std::string fit_and_render(jinja::Heap& heap, ChatRenderer& renderer, std::vector<Turn> turns,
                           bool continues) {
  const auto continued = continues ? std::optional(turns.back()) : std::nullopt;
  if (!renderer.program().names_developer) rename_developer_turns(heap, turns);
  try {
    return render_all_text(heap, renderer, turns, continued);
  } catch (const RequestError&) {
    throw;
  } catch (const std::runtime_error&) {
    // Some templates refuse replies that their models write, which would end a conversation for
    // good. If no rewrite helps, the first failure is the one to report.
    // Two are tried apart: most templates would quote text arguments a second time, and one that
    // only wants its system message first should get the replies as they are.
    for (const auto rewrite : {write_arguments_as_text, gather_system_turns}) {
      std::vector<Turn> copy = turns;
      if (auto prompt = render_after(rewrite, heap, renderer, copy, continued))
        return std::move(*prompt);
    }
    for (const auto rewrite :
         {split_parallel_calls, fill_empty_replies, drop_reasoning, gather_system_turns}) {
      if (auto prompt = render_after(rewrite, heap, renderer, turns, continued))
        return std::move(*prompt);
    }
    throw;
  }
}

}  // namespace troupe
