#include "text/chat_rewrites.hpp"

#include <algorithm>
#include <map>

#include "text/jinja/access.hpp"
#include "text/jinja/compare.hpp"
#include "text/jinja/json.hpp"

namespace troupe {
namespace {

std::span<const jinja::Entry> fields_without(jinja::Heap& heap, const Turn& turn,
                                             std::initializer_list<std::string_view> names) {
  std::vector<jinja::Entry> kept(turn.fields.begin(), turn.fields.end());
  std::erase_if(kept, [&](const jinja::Entry& entry) {
    return std::ranges::count(names, entry.key.get<jinja::String>()->text) > 0;
  });
  return heap.copy<jinja::Entry>(kept);
}

std::string_view join_paragraphs(jinja::Heap& heap, std::string_view head, std::string_view tail) {
  if (!head.empty() && !tail.empty()) head = heap.concatenate(head, std::string_view("\n\n"));
  return heap.concatenate(head, tail);
}

/// Empty for anything but a string.
std::string_view id_in(const jinja::Value* value) {
  const auto* string = value != nullptr ? value->get<jinja::String>() : nullptr;
  return string != nullptr ? string->text : "";
}

jinja::Dict with_entry(jinja::Heap& heap, std::span<const jinja::Entry> entries, const char* key,
                       const jinja::Value& value) {
  std::vector<jinja::Entry> changed(entries.begin(), entries.end());
  set_entry(heap, changed, key, value);
  return make_dict(heap, changed);
}

jinja::Value with_arguments_as_text(jinja::Heap& heap, const jinja::Value& call) {
  if (!call.is<jinja::Dict>()) return call;
  const jinja::Value function = get_item(heap, call, "function");
  if (!function.is<jinja::Dict>()) return call;
  const std::string_view text = to_json(heap, get_item(heap, function, "arguments"),
                                        {.item_separator = ", ", .key_separator = ": "});
  return with_entry(heap, call.get<jinja::Dict>()->entries(), "function",
                    with_entry(heap, function.get<jinja::Dict>()->entries(), "arguments", text));
}

/// The first call keeps the reply's text and reasoning.
Turn turn_of_call(jinja::Heap& heap, const Turn& reply, const jinja::Sequence& calls,
                  std::int64_t index) {
  Turn turn = index == 0 ? reply : Turn{.role = reply.role, .text = "", .index = reply.index};
  turn.fields = with_entry(heap, turn.fields, "tool_calls", calls.slice(index, 1, 1)).entries();
  return turn;
}

/// A result whose id is that of no call goes last.
void add_calls_in_turn(jinja::Heap& heap, const Turn& reply, std::span<const Turn> results,
                       std::vector<Turn>& turns) {
  const jinja::Sequence calls = reply.calls();
  heap.charge_growth(calls.size() * sizeof(Turn));
  std::multimap<std::string_view, const Turn*> unplaced;
  for (const Turn& result : results) unplaced.emplace(id_in(result.field("tool_call_id")), &result);
  std::vector<bool> is_placed(results.size());
  for (std::int64_t index = 0; index < calls.size(); ++index) {
    turns.push_back(turn_of_call(heap, reply, calls, index));
    const jinja::Value id = jinja::get_item(heap, calls[index], "id");
    const auto found = unplaced.lower_bound(id_in(&id));
    if (found == unplaced.end() || found->first != id_in(&id)) continue;
    turns.push_back(*found->second);
    is_placed[found->second - results.data()] = true;
    unplaced.erase(found);
  }
  for (std::size_t index = 0; index < results.size(); ++index) {
    if (!is_placed[index]) turns.push_back(results[index]);
  }
}

}  // namespace

bool rename_developer_turns(jinja::Heap& heap, std::vector<Turn>& turns) {
  bool has_changed = false;
  for (Turn& turn : turns) {
    if (turn.role != "developer") continue;
    turn.role = "system";
    turn.fields = fields_without(heap, turn, {"tools"});
    has_changed = true;
  }
  if (has_changed) gather_system_turns(heap, turns);
  return has_changed;
}

bool gather_system_turns(jinja::Heap& heap, std::vector<Turn>& turns) {
  const auto is_system = [](const Turn& turn) { return turn.role == "system"; };
  if (std::none_of(turns.begin() + 1, turns.end(), is_system)) return false;
  Turn all{.role = "system", .text = "", .index = std::ranges::find_if(turns, is_system)->index};
  for (const Turn& turn : turns) {
    if (is_system(turn)) all.text = join_paragraphs(heap, *all.text, turn.text.value_or(""));
  }
  std::erase_if(turns, is_system);
  turns.insert(turns.begin(), all);
  return true;
}

bool fold_system_turn(jinja::Heap& heap, std::vector<Turn>& turns) {
  const auto user = std::ranges::find(turns, std::string_view("user"), &Turn::role);
  if (turns.front().role != "system" || user == turns.end()) return false;
  user->text = join_paragraphs(heap, turns.front().text.value_or(""), user->text.value_or(""));
  user->parts.reset();
  turns.erase(turns.begin());
  return true;
}

bool write_arguments_as_text(jinja::Heap& heap, std::vector<Turn>& turns) {
  bool has_changed = false;
  for (Turn& turn : turns) {
    const jinja::Sequence calls = turn.calls();
    if (calls.empty()) continue;
    jinja::SequenceBuilder changed(heap);
    for (const jinja::Value& call : calls) changed.add(with_arguments_as_text(heap, call));
    turn.fields = with_entry(heap, turn.fields, "tool_calls", changed.finish()).entries();
    has_changed = true;
  }
  return has_changed;
}

bool split_parallel_calls(jinja::Heap& heap, std::vector<Turn>& turns) {
  std::vector<Turn> split;
  for (auto turn = turns.begin(); turn != turns.end();) {
    const Turn& first = *turn++;
    if (first.calls().size() <= 1) {
      split.push_back(first);
      continue;
    }
    const auto results = turn;
    while (turn != turns.end() && turn->role == "tool") ++turn;
    add_calls_in_turn(heap, first, {results, turn}, split);
  }
  turns.swap(split);
  return turns.size() != split.size();
}

bool fill_empty_replies(jinja::Heap&, std::vector<Turn>& turns) {
  bool has_changed = false;
  for (Turn& turn : turns) {
    if (turn.role != "assistant" || !turn.text.value_or("").empty() || !turn.calls().empty())
      continue;
    turn.text = " ";
    turn.parts.reset();
    has_changed = true;
  }
  return has_changed;
}

bool drop_reasoning(jinja::Heap& heap, std::vector<Turn>& turns) {
  bool has_changed = false;
  for (Turn& turn : turns) {
    if (turn.role != "assistant" || turn.field("thinking") == nullptr) continue;
    turn.fields = fields_without(heap, turn, {"reasoning", "reasoning_content", "thinking"});
    has_changed = true;
  }
  return has_changed;
}

}  // namespace troupe
