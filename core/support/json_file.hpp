// Reads a JSON file of a checkpoint, whose faults stop the start.
#pragma once

#include <string>
#include <string_view>

#include <boost/json/fwd.hpp>

namespace troupe {

/// Throws a SetupError that names the file, unless `text` holds a JSON object. It takes
/// Python's NaN and Infinity too, and reads both as infinite.
boost::json::object parse_json_file(std::string_view text, std::string_view file_name);

/// A file's key as part of a path in a message: as it is if it is a plain name, else quoted.
std::string key_in_path(std::string_view key);

}  // namespace troupe
