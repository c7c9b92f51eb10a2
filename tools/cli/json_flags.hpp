// Flags whose value is a JSON object, which may also be given key by key.
#pragma once

#include <string>
#include <string_view>

namespace YAML {  // NOLINT(readability-identifier-naming): the library's name.
class Node;
}

namespace troupe {

/// Adds the keys of `addition` to `target`, which is empty or an object. Throws JsonError.
void merge_json(std::string& target, std::string_view addition);

/// The object that holds `value` at a path such as "a.b". A value that is not JSON is a string.
std::string json_at_path(std::string_view path, std::string_view value);

std::string json_of_yaml(const YAML::Node& node);

}  // namespace troupe
