// Lays out --help: each flag on a line of its own, with its description wrapped below.
#pragma once

#include <sstream>
#include <string>

#include <CLI/CLI.hpp>

namespace troupe {

class HelpFormatter final : public CLI::Formatter {
 public:
  std::string make_option(const CLI::Option* option, bool is_positional) const override {
    std::string description = option->get_description();
    if (option->get_expected_max() > 0 && !option->get_default_str().empty())
      description += " Default: " + option->get_default_str() + ".";
    return "  " + (is_positional ? option->get_name(true) : synopsis(*option)) + "\n" +
           wrap(description);
  }

 private:
  static std::string synopsis(const CLI::Option& option) {
    std::string text;
    for (const std::string& name : option.get_snames()) text += "-" + name + ", ";
    for (const std::string& name : option.get_lnames()) text += "--" + name + ", ";
    text.resize(text.size() - 2);
    if (option.get_expected_max() == 0) return text;
    const std::string type = option.get_type_name();  // Such as "INT", or "TEXT:{a,b}".
    const std::size_t choices = type.find('{');
    text += " " +
            (choices == std::string::npos ? type.substr(0, type.find(':')) : type.substr(choices));
    return option.get_allow_extra_args() ? text + " ..." : text;
  }

  static std::string wrap(const std::string& description) {
    constexpr std::size_t width = 80;
    const std::string indent(5, ' ');
    std::string text;
    std::string line = indent;
    std::istringstream words(description);
    for (std::string word; words >> word;) {
      if (line != indent && line.size() + 1 + word.size() > width) {
        text += line + "\n";
        line = indent;
      }
      line += " " + word;
    }
    return text + line + "\n";
  }
};

}  // namespace troupe
