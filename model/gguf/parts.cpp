#include "model/gguf/parts.hpp"

#include <iterator>
#include <set>
#include <system_error>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/json_file.hpp"
#include "model/gguf/file_names.hpp"

namespace troupe::gguf {
namespace {

Header read_part(const std::vector<std::string>& parts, int index) {
  const auto count = static_cast<int>(parts.size());
  std::error_code ignored;
  if (count > 1 && !std::filesystem::exists(std::filesystem::symlink_status(parts[index], ignored)))
    throw SetupError(fmt::format("part {} of {} is missing: {}", index + 1, count, parts[index]));
  Header header = read_header(parts[index]);
  const int own_index = header.metadata.integer("split.no", 0, 1 << 16).value_or(0);
  // A merged file keeps the key, with 0.
  const int own_count = std::max(header.metadata.integer("split.count", 0, 1 << 16).value_or(1), 1);
  if (own_index == index && own_count == count) return header;
  throw SetupError(
      fmt::format("{} holds part {} of {}, but its name says {} of {}; parts are named like "
                  "NAME-00001-of-00003.gguf",
                  parts[index], own_index + 1, own_count, index + 1, count));
}

}  // namespace

Header read_parts(const std::filesystem::path& path) {
  const std::vector<std::string> parts = parts_of(path.string());
  Header whole = read_part(parts, 0);
  for (int index = 1; index < std::ssize(parts); ++index) {
    Header part = read_part(parts, index);
    std::ranges::move(part.tensors, std::back_inserter(whole.tensors));
  }
  constexpr const char* key = "split.tensors.count";
  const std::optional<int> count = whole.metadata.integer(key, 0, 1 << 30);
  if (parts.size() > 1 && count && *count != std::ssize(whole.tensors))
    whole.metadata.refuse(key, fmt::format("the parts hold {} tensors", whole.tensors.size()));
  std::set<std::string_view> names;
  for (const TensorInfo& tensor : whole.tensors) {
    if (names.insert(tensor.name).second) continue;
    throw SetupError(fmt::format("{} has a second tensor named {}", tensor.file->path().string(),
                                 key_in_path(tensor.name)));
  }
  return whole;
}

}  // namespace troupe::gguf
