// One line of a batch in OpenAI's format, and the line that answers it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/error.hpp"

namespace troupe::batch {

struct Line {
  std::string custom_id = "null";  ///< As JSON, since it is sent back as it came.
  std::string url;
  std::string body;
  std::optional<RequestError> fault;  ///< If set, there is nothing to run.
};

/// `max_nesting` is that of the body. The route checks what the body holds.
Line parse_line(std::string_view text, int max_nesting);

/// Has no line break. `id` needs no escapes. `reply` is JSON: an error unless the status is 200.
std::string answer_line(std::string_view id, std::string_view custom_id, int status,
                        std::string_view reply);

/// What every answer with this id starts with.
std::string answer_start(std::string_view id);
bool is_success(std::string_view answer);

}  // namespace troupe::batch
