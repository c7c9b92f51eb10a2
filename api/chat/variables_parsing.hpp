// Gathers what a chat template is told beside the messages.
#pragma once

#include <optional>
#include <string>

#include <boost/json/fwd.hpp>

#include "api/chat/chat_options.hpp"
#include "api/field.hpp"

namespace troupe {

/// What a request asks of the model's reasoning.
struct Thinking {
  std::optional<std::string> effort;
  std::optional<bool> is_on;  ///< Unset follows the effort, of which only `none` turns it off.
};

/// Empty, or a JSON object. The body's `chat_template_kwargs` go over the server's defaults.
std::string parse_variables(const Field& body, const boost::json::array& tools,
                            const Thinking& thinking, const ChatOptions& options);

}  // namespace troupe
