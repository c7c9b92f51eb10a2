// Reads text files, however editors and shells have saved them.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace troupe {

/// UTF-8 with no byte-order mark, from UTF-8, or from UTF-16 that opens with its mark. Damaged
/// UTF-16 ends in a byte that is not UTF-8, so that a parser can say where the damage is.
std::string decode_text(std::string bytes, std::string_view file_name = "the file");

/// The decoded text. Throws a SetupError that names the file and the cause.
std::string read_text_file(const std::filesystem::path& path);

}  // namespace troupe
