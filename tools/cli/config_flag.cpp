#include "tools/cli/config_flag.hpp"

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <CLI/CLI.hpp>
#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "tools/cli/json_flags.hpp"
#include "tools/cli/yaml_file.hpp"

namespace troupe {
namespace {

struct Setting {
  std::string name;  ///< With dashes between its words, and none in front.
  YAML::Mark place;
  YAML::Node value;
};

YAML::Node read_mapping(const std::string& path) {
  const std::vector<YAML::Node> documents = read_yaml_documents(path);
  if (documents.empty()) return {};
  if (documents.size() > 1) throw YAML::Exception(documents[1].Mark(), "a second document begins");
  if (!documents[0].IsMap())
    throw YAML::Exception(documents[0].Mark(), "expected lines such as \"port: 8000\"");
  return documents[0];
}

/// A mapping stays whole, as the value of one of vLLM's flags that take JSON.
std::string text_of(const YAML::Node& node) {
  return node.IsScalar() ? node.Scalar() : YAML::Dump(node);
}

std::vector<std::string> values_for(const CLI::Option& option, const Setting& setting) {
  const YAML::Node& value = setting.value;
  const auto fault = [&](const char* complaint) {
    return YAML::Exception(setting.place, setting.name + " " + complaint);
  };
  const bool is_empty = value.IsNull() || (value.IsSequence() && value.size() == 0);
  if (is_empty && setting.name == "api-key") throw fault("is empty; remove it to need no key");
  if (is_empty) return {};
  if (option.get_expected_max() == 0) {
    bool is_on = false;
    if (!YAML::convert<bool>::decode(value, is_on)) throw fault("must be true or false");
    return {option.get_flag_value(setting.name, is_on ? "true" : "false")};
  }
  if (value.IsMap() && option.get_type_name().starts_with("JSON")) return {json_of_yaml(value)};
  const bool is_ours = !option.get_group().empty();
  if (!value.IsSequence()) {
    if (is_ours && value.IsMap()) throw fault("takes no mapping; put a text with { in quotes");
    return {text_of(value)};
  }
  if (option.get_expected_max() == 1) throw fault("takes one value, not a list");
  std::vector<std::string> values;
  for (const YAML::Node& element : value) {
    if (is_ours && !element.IsScalar()) throw fault("must be a list of plain values");
    values.push_back(text_of(element));
  }
  return values;
}

void apply(const Setting& setting, CLI::Option& option) {
  const std::vector<std::string> values = values_for(option, setting);
  if (values.empty()) return;
  try {
    option.add_result(values)->run_callback();
  } catch (const CLI::ParseError& error) {
    throw YAML::Exception(setting.place, error.what());
  }
}

void apply_mapping(const YAML::Node& mapping, CLI::App& command) {
  std::map<CLI::Option*, Setting> settings;
  for (const auto& entry : mapping) {
    Setting setting{text_of(entry.first), entry.first.Mark(), entry.second};
    std::ranges::replace(setting.name, '_', '-');
    CLI::Option* option = command.get_option_no_throw("--" + setting.name);
    if (option == nullptr || !option->get_configurable()) {
      throw YAML::Exception(setting.place, quote(text_of(entry.first)) +
                                               " is not a flag that the file can set; see --help");
    }
    settings.erase(option);  // Of two lines for one flag, the last wins.
    if (option->empty()) settings.emplace(option, setting);
  }
  for (const auto& [option, setting] : settings) apply(setting, *option);
}

struct ConfigFile {
  std::string path;
  YAML::Node mapping;
};

/// Gives a fault its place in the file.
void placing_faults(const std::string& path, const std::function<void()>& work) {
  try {
    work();
  } catch (const YAML::Exception& error) {
    throw CLI::ValidationError(
        "--config", fmt::format("{}, line {}: {}", path, error.mark.line + 1, error.msg));
  } catch (const SetupError& error) {
    throw CLI::ValidationError("--config", error.what());
  }
}

}  // namespace

std::function<void()> add_config_flag(CLI::App& command) {
  const auto file = std::make_shared<ConfigFile>();
  const auto read = [&command, file](const std::string& path) {
    file->path = path;
    placing_faults(path, [&] { file->mapping.reset(read_mapping(path)); });
    // While the model is required, CLI11 keeps the last argument for it, even that of a list.
    const YAML::Node model = std::as_const(file->mapping)["model"];
    command.get_option("--model")->required(!model || model.IsNull());
  };
  command
      .add_option_function<std::string>(
          "--config", read,
          "A YAML file of flags, with lines such as \"port: 8000\". The command line wins over it.")
      ->type_name("FILE")
      ->configurable(false)
      ->trigger_on_parse();
  return [&command, file] {
    placing_faults(file->path, [&] { apply_mapping(file->mapping, command); });
  };
}

}  // namespace troupe
