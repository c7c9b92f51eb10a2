#include "text/chat_trial.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <tuple>

#include <fmt/core.h>

#include "text/jinja/error.hpp"
#include "text/jinja/strings.hpp"

namespace troupe {
namespace {

/// In the order in which they are tried. Each role has its own, since a template may loop over a
/// user's content and print the system's.
enum class Form : std::uint8_t { unused, as_sent, string, parts, one_part };

/// A role is free text, so all others share one last slot.
constexpr std::array<std::string_view, 5> known_roles{"system", "developer", "user", "assistant",
                                                      "tool"};
using Forms = std::array<Form, known_roles.size() + 1>;

std::size_t slot_of(const Turn& turn) {
  return std::ranges::find(known_roles, turn.role) - known_roles.begin();
}

/// Digits pass unchanged through `trim`, `upper`, `tojson` and their like.
constexpr std::string_view marker_head = "9081726354";
constexpr std::size_t marker_digits = 9;

bool is_blank(std::string_view text) {
  return strip_space(text, jinja::Side::left).empty();
}

bool has_text_in_parts(const Turn& turn) {
  return turn.parts && !is_blank(turn.text.value_or("")) && turn.role != "tool";
}

Form next_form(Form form) {
  if (form == Form::string) return Form::parts;
  return form == Form::parts ? Form::one_part : Form::string;
}

std::vector<Turn> in_forms(std::span<const Turn> turns, const Forms& forms) {
  std::vector<Turn> formed;
  formed.reserve(turns.size());
  for (const Turn& turn : turns) {
    const Form form = forms[slot_of(turn)];
    auto& parts = formed.emplace_back(turn).parts;
    if (!turn.text || form == Form::string || (form == Form::as_sent && !has_text_in_parts(turn))) {
      parts.reset();
    } else if (form == Form::one_part || !parts) {
      parts.emplace(&*turn.text, 1);
    }
  }
  return formed;
}

/// What became of the texts in one trial.
struct Outcome {
  std::vector<const Turn*> in_lists;  ///< The template printed their lists as they are.
  std::vector<const Turn*> lost;
  std::vector<const Turn*> lost_beside_calls;

  auto faults() const { return std::tuple(in_lists.size(), lost.size(), lost_beside_calls.size()); }
};

class Markers {
 public:
  /// Puts markers in `formed`, which is `turns` in some forms. False if there are too many parts.
  bool mark_all(std::span<const Turn> turns, std::span<Turn> formed) try {
    for (std::size_t index = 0; index < turns.size(); ++index) mark(turns[index], formed[index]);
    return true;
  } catch (const jinja::TemplateError&) {
    return false;
  }

  Outcome find_in(std::string_view prompt) && {
    for (std::size_t at = 0; (at = prompt.find(marker_head, at)) != prompt.npos; ++at) {
      const std::string_view digits = prompt.substr(at + marker_head.size(), marker_digits);
      std::size_t index = marks_.size();
      std::from_chars(digits.begin(), digits.end(), index);
      if (index >= marks_.size()) continue;
      marks_[index].is_seen = true;
      if (marks_[index].is_part && follows_key(prompt.substr(0, at)))
        marks_[index].is_listed = true;
    }
    Outcome outcome;
    for (auto mark = marks_.begin(); mark != marks_.end();) {
      const Turn* turn = mark->turn;
      bool is_listed = false;
      bool is_lost = false;
      for (; mark != marks_.end() && mark->turn == turn; ++mark) {
        is_listed = is_listed || mark->is_listed;
        is_lost = is_lost || (mark->has_text && !mark->is_seen);
      }
      if (is_listed) outcome.in_lists.push_back(turn);
      if (is_lost)
        (turn->calls().empty() ? outcome.lost : outcome.lost_beside_calls).push_back(turn);
    }
    return outcome;
  }

 private:
  struct Mark {
    const Turn* turn = nullptr;
    bool has_text = false;
    bool is_part = false;
    bool is_seen = false;
    bool is_listed = false;
  };

  /// As in Python's text of a part, or in its JSON.
  static bool follows_key(std::string_view before) {
    return before.ends_with("'text': '") || before.ends_with(R"("text": ")") ||
           before.ends_with(R"("text":")");
  }

  /// A blank string is kept, since templates test for it. A list always gets a marker, which shows
  /// whether it would be printed.
  void mark(const Turn& turn, Turn& formed) {
    if (!formed.parts) {
      if (formed.text && !is_blank(*formed.text)) formed.text = add({&turn, true});
      return;
    }
    const std::span<const std::string_view> parts = *formed.parts;
    const auto markers = heap_.make_array<std::string_view>(std::max<std::size_t>(parts.size(), 1));
    for (std::size_t index = 0; index < markers.size(); ++index)
      markers[index] = add({&turn, index < parts.size() && !is_blank(parts[index]), true});
    formed.parts = markers;
  }

  std::string_view add(const Mark& mark) {
    heap_.charge_growth(sizeof mark);
    marks_.push_back(mark);
    return heap_.store(fmt::format("{}{:0{}}", marker_head, marks_.size() - 1, marker_digits));
  }

  jinja::Heap heap_{jinja::Limits{.memory_bytes = 64 << 20}};  ///< For about a million texts.
  std::vector<Mark> marks_;
};

std::optional<Outcome> run_trial(std::span<const Turn> turns, const Forms& forms,
                                 const TryTemplate& try_template) {
  std::vector<Turn> formed = in_forms(turns, forms);
  Markers markers;
  if (!markers.mark_all(turns, formed)) return std::nullopt;
  const std::optional<std::string> prompt = try_template(formed);
  if (!prompt) return std::nullopt;
  return std::move(markers).find_in(*prompt);
}

/// The roles at fault move on, and a failure is the fault of all. Those with lists as they were
/// sent go first and alone, or plain strings for every role might never be tried.
Forms forms_after(Forms forms, const std::optional<Outcome>& outcome) {
  Forms at_fault = forms;
  if (outcome) {
    at_fault.fill(Form::unused);
    for (const auto* faulty : {&outcome->in_lists, &outcome->lost, &outcome->lost_beside_calls}) {
      for (const Turn* turn : *faulty) at_fault[slot_of(*turn)] = forms[slot_of(*turn)];
    }
  }
  const bool has_lists = std::ranges::count(at_fault, Form::as_sent) > 0;
  for (std::size_t slot = 0; slot < forms.size(); ++slot) {
    if (has_lists ? at_fault[slot] == Form::as_sent : at_fault[slot] != Form::unused)
      forms[slot] = next_form(forms[slot]);
  }
  return forms;
}

}  // namespace

TrialResult try_content_forms(std::span<const Turn> turns, const TryTemplate& try_template) {
  Forms best_forms{};
  for (const Turn& turn : turns) best_forms[slot_of(turn)] = Form::string;
  std::vector<Forms> tried{best_forms};
  for (const Turn& turn : turns) {
    if (has_text_in_parts(turn)) tried[0][slot_of(turn)] = Form::as_sent;
  }
  // Enough for a role to fail in the first two forms, and then to go round the other three.
  constexpr std::size_t max_trials = 6;
  std::optional<Outcome> best;
  while (tried.size() <= max_trials) {
    const std::optional<Outcome> outcome = run_trial(turns, tried.back(), try_template);
    if (outcome && (!best || outcome->faults() < best->faults())) {
      best = outcome;
      best_forms = tried.back();
    }
    const Forms next = forms_after(tried.back(), outcome);
    if (std::ranges::count(tried, next) > 0) break;
    tried.push_back(next);
  }
  return {in_forms(turns, best_forms), best ? best->lost : std::vector<const Turn*>()};
}

}  // namespace troupe
