// The kinds of flag that the commands have.
#pragma once

#include <chrono>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include "core/support/json.hpp"
#include "core/time.hpp"
#include "tools/cli/json_flags.hpp"

namespace troupe {

/// Unlike CLI::Range it refuses NaN, and keeps its limits out of the help.
inline CLI::Validator between(double least, double most = std::numeric_limits<double>::infinity()) {
  const auto check = [=](const std::string& text) {
    const double value = std::strtod(text.c_str(), nullptr);
    if (value >= least && value <= most) return std::string();
    return std::isinf(most) ? fmt::format("must be at least {}, got {}", least, text)
                            : fmt::format("must be between {} and {}, got {}", least, most, text);
  };
  return {check, ""};
}

/// An unset shell variable must not pass for a choice: CLI11 reads "" as 0, an empty host is every
/// address, and an empty certificate is no TLS.
inline CLI::Validator not_empty() {
  return {[](const std::string& text) { return text.empty() ? "cannot be empty" : ""; }, ""};
}

/// Adds flags under one heading of the help text.
class Section {
 public:
  Section(CLI::App& command, std::string heading)
      : command_(command), heading_(std::move(heading)) {}

  template <class Value>
  CLI::Option* value(const std::string& name, Value& target, const std::string& help) {
    return value_or_empty(name, target, help)->check(not_empty());
  }

  template <class Value>
  CLI::Option* value_or_empty(const std::string& name, Value& target, const std::string& help) {
    return command_.add_option(name, target, help)->capture_default_str()->group(heading_);
  }

  /// A switch, with its --no- form.
  CLI::Option* flag(const std::string& name, bool& target, const std::string& help) {
    return command_
        .add_flag(fmt::format("{},!--no-{}", name, name.substr(2)), target,
                  target ? help + " On by default." : help)
        ->group(heading_);
  }

  /// A JSON object. Each time that it is given adds keys.
  CLI::Option* object(const std::string& name, std::string& target, const std::string& help) {
    const auto add = [&target, name](const std::vector<std::string>& texts) {
      try {
        for (const std::string& text : texts) merge_json(target, text);
      } catch (const JsonError& error) {
        throw CLI::ValidationError(name, std::string("must be a JSON object: ") + error.what());
      }
    };
    return command_.add_option_function<std::vector<std::string>>(name, add, help)
        ->allow_extra_args(false)
        ->take_all()
        ->type_name("JSON")
        ->group(heading_);
  }

  /// One key of such an object, as a flag of its own.
  CLI::Option* key_of(const std::string& name, std::string& target, const std::string& key,
                      const std::string& help) {
    const auto add = [&target, key](const std::string& text) {
      merge_json(target, json_at_path(key, text));
    };
    return command_.add_option_function<std::string>(name, add, help)
        ->check(not_empty())
        ->group(heading_);
  }

  /// An enumeration, given by name.
  template <class Value>
  CLI::Option* one_of(const std::string& name, Value& target,
                      const std::map<std::string, Value>& values, const std::string& help) {
    const auto set = [&target, values](const std::string& given) { target = values.at(given); };
    return command_.add_option_function<std::string>(name, set, help)
        ->check(CLI::IsMember(values))
        ->group(heading_);
  }

  /// `Target` is a Duration or an optional one, and `Unit` is what the number counts.
  template <class Unit, class Target>
  CLI::Option* time(const std::string& name, Target& target, const std::string& help) {
    using Number = std::chrono::duration<double, typename Unit::period>;
    const auto set = [&target](double count) {
      target = std::chrono::round<Duration>(Number(count));
    };
    CLI::Option* option = command_.add_option_function<double>(name, set, help)->group(heading_);
    if (const std::optional<Duration> initial = target)
      option->default_str(fmt::format("{}", Number(*initial).count()));
    return option->check(not_empty())->check(between(0, 1e9));
  }

 private:
  CLI::App& command_;
  std::string heading_;
};

/// vLLM's suffixes: 4k is 4,000, 4K is 4,096 and 25.6k is 25,600.
inline CLI::Validator with_suffix() {
  const auto expand = [](std::string& text) -> std::string {
    const std::map<std::string, double> units{{"k", 1e3},    {"K", 0x1p10}, {"m", 1e6},
                                              {"M", 0x1p20}, {"g", 1e9},    {"G", 0x1p30}};
    char* suffix = nullptr;
    const double number = std::strtod(text.c_str(), &suffix);
    if (*suffix == '\0') return "";
    const auto unit = units.find(suffix);
    if (suffix == text.c_str() || unit == units.end())
      return "must be a number, which may end in k, K, m, M, g or G; got " + text;
    text = fmt::format("{:.0f}", number * unit->second);
    return "";
  };
  return {expand, ""};
}

}  // namespace troupe
