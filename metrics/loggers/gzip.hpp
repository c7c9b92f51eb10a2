// Compresses a message for `Content-Encoding: gzip`.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace troupe {

enum class GzipEffort : std::uint8_t { least, usual };

/// Throws std::runtime_error if zlib fails, as for lack of memory.
std::string gzip(std::string_view bytes, GzipEffort effort = GzipEffort::usual);

}  // namespace troupe
