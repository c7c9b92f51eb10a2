// Which files hold a GGUF model, for both the loader and the downloader.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::gguf {

inline constexpr std::string_view file_ending = ".gguf";

/// All the parts, in order, of a name like x-00002-of-00003.gguf. Any other name is its one part.
std::vector<std::string> parts_of(const std::string& name);

/// The files in the folder and in its own folders, relative to it.
std::vector<std::string> list_files(const std::filesystem::path& folder);

/// The first part of each model among `names` that `tag` selects. A tag is a type such as Q4_K_M,
/// with which the name ends, or a whole name, and case does not count. An empty one selects all.
std::vector<std::string> select_models(const std::vector<std::string>& names, std::string_view tag);

/// The one model that `tag` selects, or else a SetupError that lists what `owner` has.
std::string choose_model(const std::vector<std::string>& names, std::string_view tag,
                         std::string_view owner);

}  // namespace troupe::gguf
