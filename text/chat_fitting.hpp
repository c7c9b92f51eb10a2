// Fits a chat to its template, so that none of its text is lost and no reply is refused as history.
#pragma once

#include <string>
#include <vector>

#include "text/chat_renderer.hpp"

namespace troupe {

/// Throws as the renderer does, or a RequestError that names a message which would be left out.
std::string fit_and_render(jinja::Heap& heap, ChatRenderer& renderer, std::vector<Turn> turns,
                           bool continues);

}  // namespace troupe
