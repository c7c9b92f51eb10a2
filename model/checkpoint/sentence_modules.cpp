#include "model/checkpoint/sentence_modules.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "model/checkpoint/checkpoint_files.hpp"
#include "model/checkpoint/json_fields.hpp"

namespace troupe {
namespace {

bool is_plain_folder(std::string_view name) {
  const auto is_unsafe = [](unsigned char byte) {
    return byte == '/' || byte < ' ' || byte == 0x7F;
  };
  return !name.starts_with('.') && std::ranges::none_of(name, is_unsafe);
}

SentenceModule read_module(const JsonFields& fields) {
  SentenceModule module{fields.text("type").value_or(""), fields.text("path").value_or("")};
  if (module.type.empty()) fields.refuse("type", "it must name a class");
  if (!is_plain_folder(module.folder))
    fields.refuse("path", "it must name a folder beside modules.json");
  // The library has moved its classes from package to package.
  if (module.type.starts_with("sentence_transformers."))
    module.type.erase(0, module.type.rfind('.') + 1);
  return module;
}

}  // namespace

std::vector<SentenceModule> parse_sentence_modules(std::string_view modules_json) try {
  const boost::json::value list = parse_json(modules_json);
  const auto is_object = [](const boost::json::value& value) { return value.is_object(); };
  if (!list.is_array() || !std::ranges::all_of(list.get_array(), is_object))
    throw SetupError(fmt::format("{} does not hold a list of objects", modules_file));
  std::vector<SentenceModule> modules;
  for (const boost::json::value& entry : list.get_array()) {
    modules.push_back(
        read_module({entry.get_object(), fmt::format("{}: [{}].", modules_file, modules.size())}));
  }
  return modules;
} catch (const JsonError& error) {
  throw SetupError(fmt::format("{} is not valid JSON: {}", modules_file, error.what()));
}

std::vector<std::string> list_module_files(const std::vector<SentenceModule>& modules,
                                           bool with_weights) {
  std::vector<std::string> files{sentence_limits_file, sentence_settings_file};
  for (const SentenceModule& module : modules) {
    if (module.type == "Pooling" || module.type == "Dense")
      files.push_back(module.file("config.json"));
    if (module.type == "Dense" && with_weights) files.push_back(module.file(single_weights_file));
  }
  return files;
}

}  // namespace troupe
