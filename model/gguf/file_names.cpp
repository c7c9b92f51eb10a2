#include "model/gguf/file_names.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>
#include <system_error>

#include <fmt/format.h>

#include "core/error.hpp"
#include "core/support/json_file.hpp"

namespace troupe::gguf {
namespace {

struct PartName {
  std::string_view stem;
  unsigned count = 0;  ///< 0 if the name has no numbers.

  std::string part(unsigned number) const {
    if (count == 0) return fmt::format("{}{}", stem, file_ending);
    return fmt::format("{}-{:05}-of-{:05}{}", stem, number, count, file_ending);
  }
};

/// `name` has the ending.
PartName parse_part_name(std::string_view name) {
  const std::string_view bare = name.substr(0, name.size() - file_ending.size());
  constexpr std::size_t numbers_size = std::string_view("-00001-of-00003").size();
  if (bare.size() < numbers_size) return {bare};
  PartName parsed{bare.substr(0, bare.size() - numbers_size)};
  unsigned number = 0;
  std::from_chars(bare.data() + parsed.stem.size() + 1, bare.data() + bare.size(), number);
  std::from_chars(bare.data() + bare.size() - 5, bare.data() + bare.size(), parsed.count);
  const bool fits = number >= 1 && number <= parsed.count && parsed.part(number) == name;
  return fits ? parsed : PartName{bare};
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

/// Repositories also hold vision projectors, draft heads and the quantizer's statistics.
bool is_model_name(std::string_view name) {
  const std::string base = lower_case(name.substr(name.rfind('/') + 1));
  return name.ends_with(file_ending) && base.find("mmproj") == std::string::npos &&
         !base.starts_with('.') && !base.starts_with("mtp-") && !base.starts_with("imatrix");
}

/// F16 does not select BF16, nor Q4_K_M the other recipe that is called UD-Q4_K_M.
bool ends_with_tag(std::string_view stem, std::string_view tag) {
  if (!stem.ends_with(tag)) return false;
  stem.remove_suffix(tag.size());
  return stem.empty() || (std::string_view("-_./").find(stem.back()) != std::string_view::npos &&
                          !stem.ends_with("-ud-"));
}

}  // namespace

std::vector<std::string> parts_of(const std::string& name) {
  const PartName parsed = name.ends_with(file_ending) ? parse_part_name(name) : PartName{};
  if (parsed.count == 0) return {name};
  std::vector<std::string> parts;
  for (unsigned number = 1; number <= parsed.count; ++number) parts.push_back(parsed.part(number));
  return parts;
}

std::vector<std::string> list_files(const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  std::vector<std::string> names;
  std::error_code error;
  for (fs::recursive_directory_iterator
           entry(folder, fs::directory_options::skip_permission_denied, error),
       end;
       !error && entry != end; entry.increment(error)) {
    if (entry.depth() > 0) entry.disable_recursion_pending();
    names.push_back(entry->path().lexically_relative(folder));
  }
  return names;
}

std::vector<std::string> select_models(const std::vector<std::string>& names,
                                       std::string_view tag) {
  const std::string wanted = lower_case(tag);
  std::map<std::string_view, std::string> by_stem;
  for (const std::string& name : names) {
    if (!is_model_name(name)) continue;
    const PartName parsed = parse_part_name(name);
    if (!tag.empty() && !ends_with_tag(lower_case(parsed.stem), wanted) &&
        lower_case(name) != wanted)
      continue;
    // Some repositories have a model both whole and in parts.
    if (parsed.count == 0 || !by_stem.contains(parsed.stem)) by_stem[parsed.stem] = parsed.part(1);
  }
  std::vector<std::string> models;
  models.reserve(by_stem.size());
  for (const auto& [stem, first_part] : by_stem) models.push_back(first_part);
  return models;
}

std::string choose_model(const std::vector<std::string>& names, std::string_view tag,
                         std::string_view owner) {
  std::vector<std::string> models = select_models(names, tag);
  if (models.size() == 1) return models.front();
  const char* count = models.empty() ? "no GGUF model" : "several GGUF models";
  if (models.empty()) models = select_models(names, "");
  if (models.empty()) throw SetupError(fmt::format("{} has no GGUF model", owner));
  for (std::string& model : models) model = key_in_path(model);
  throw SetupError(fmt::format(
      "{0} has {1}{2}; write {0}:NAME, where NAME is one of these files or the type that it ends "
      "in: {3}",
      owner, count, tag.empty() ? "" : " for " + key_in_path(tag), fmt::join(models, ", ")));
}

}  // namespace troupe::gguf
