// Compresses a message for `Content-Encoding: gzip`.
#pragma once

#include <string>
#include <string_view>

namespace troupe {

/// Throws std::runtime_error if zlib fails, as for lack of memory.
std::string gzip(std::string_view bytes);

}  // namespace troupe
