// Finds the form in which a template reads content, and what it would leave out of the prompt.
//
// A template is not analysed but tried: it renders the chat with a short marker in place of each
// text. That shows what arrives, whatever macros and filters the text goes through.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "text/chat_turn.hpp"

namespace troupe {

/// Unset if the template refuses the turns or fails on them.
using TryTemplate = std::function<std::optional<std::string>(std::span<const Turn>)>;

struct TrialResult {
  std::vector<Turn> turns;  ///< Each with its content in the best form. They view the given ones.
  /// Those whose text is left out even so. Text beside a call does not count: many models are
  /// trained without it, and their own replies must be accepted as history.
  std::vector<const Turn*> lost;
};

/// Content keeps the form that it came in, a string or a list, if the template can read that. A
/// tool's result is a string if it can be, as in vLLM. If every trial fails, all are strings.
TrialResult try_content_forms(std::span<const Turn> turns, const TryTemplate& try_template);

}  // namespace troupe
