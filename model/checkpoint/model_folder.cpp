#include "model/checkpoint/model_folder.hpp"

#include <system_error>
#include <utility>

#include <fmt/format.h>

#include "core/error.hpp"
#include "model/checkpoint/text_file.hpp"

namespace troupe {

ModelFolder::ModelFolder(std::filesystem::path path) : path_(std::move(path)) {
  std::error_code error;
  if (std::filesystem::is_directory(path_, error)) return;
  throw SetupError(
      fmt::format("cannot open the model folder {}: {}", path_.string(),
                  error ? error.message() : "it is a file; name the folder around it"));
}

ModelFolder::ModelFolder(std::filesystem::path path, std::shared_ptr<const PackedModel> packed)
    : path_(std::move(path)), packed_(std::move(packed)) {}

bool ModelFolder::contains(std::string_view name) const {
  if (packed_) return packed_->contains(name);
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path_ / name, ignored));
}

std::string ModelFolder::read(std::string_view name) const {
  if (!contains(name)) {
    throw SetupError(fmt::format("the model folder {} has no {}", path_.string(), name));
  }
  if (packed_) return packed_->read(name);
  const std::filesystem::path file = path_ / name;
  std::string text = read_text_file(file);
  // An empty optional file would pass for an absent one, and its end tokens would be lost.
  if (text.empty() && name.ends_with(".json")) {
    throw SetupError(fmt::format("{} is empty; download it again", file.string()));
  }
  return text;
}

std::optional<std::string> ModelFolder::read_if_present(std::string_view name) const {
  if (!contains(name)) return std::nullopt;
  return read(name);
}

}  // namespace troupe
