#include "model/checkpoint/checkpoint_files.hpp"

#include <algorithm>
#include <set>

#include "model/checkpoint/json_fields.hpp"

namespace troupe {

std::vector<std::string> list_weight_files(std::string_view index_json) {
  const JsonFields index(index_json, weights_index_file);
  const std::optional<JsonFields> map = index.object("weight_map");
  if (!map || map->members().empty()) index.refuse("weight_map", "it must list the tensors");

  std::set<std::string> files;
  for (const auto& member : map->members()) {
    const std::string file = map->text(member.key()).value_or("");
    const auto is_unsafe = [](unsigned char byte) {
      return byte == '/' || byte < ' ' || byte == 0x7F;
    };
    if (!file.ends_with(".safetensors") || std::ranges::any_of(file, is_unsafe)) {
      map->refuse(member.key(), "it must name a .safetensors file beside the index");
    }
    files.insert(file);
  }
  return {files.begin(), files.end()};
}

}  // namespace troupe
