// The names by which an adapter's modules are matched with a model's.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "model/config.hpp"

namespace troupe {

/// Without the start that depends on which class saved it, as in "layers.0.mlp.up_proj".
inline std::string plain_module_name(std::string_view name, std::span<const WeightRoot> roots) {
  std::size_t longest = 0;
  for (const WeightRoot& root : roots) {
    if (root.prefix.size() > longest && name.starts_with(root.prefix)) longest = root.prefix.size();
  }
  return std::string(name.substr(longest));
}

/// Whether `end` is the name, or what follows one of its dots.
inline bool module_ends_with(std::string_view name, std::string_view end) {
  return name.ends_with(end) && (name == end || name[name.size() - end.size() - 1] == '.');
}

}  // namespace troupe
