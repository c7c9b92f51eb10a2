// A message of a chat, on its way to a template.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "text/jinja/value.hpp"

namespace troupe {

/// It only views its texts and fields, so a chat is cheap to rearrange.
struct Turn {
  std::string_view role;
  std::optional<std::string_view> text;
  /// Where set, a template gets these in place of `text`, as `{"type": "text", "text": …}`.
  std::optional<std::span<const std::string_view>> parts;
  std::span<const jinja::Entry> fields;  ///< All but the role and the content. Keys are strings.
  std::size_t index = 0;                 ///< Of the client's message that it came from.

  /// Null if it is absent.
  const jinja::Value* field(std::string_view name) const {
    for (const jinja::Entry& entry : fields) {
      if (entry.key.get<jinja::String>()->text == name) return &entry.value;
    }
    return nullptr;
  }

  jinja::Sequence calls() const {
    const jinja::Value* calls = field("tool_calls");
    const auto* list = calls != nullptr ? calls->get<jinja::Sequence>() : nullptr;
    return list != nullptr ? *list : jinja::Sequence();
  }

  bool is_instruction() const { return role == "system" || role == "developer"; }
};

}  // namespace troupe
