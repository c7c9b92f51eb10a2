// A key of rank_pattern or alpha_pattern: a regular expression for the end of a module's name.
#pragma once

#include <memory>
#include <string>
#include <string_view>

struct pcre2_real_code_8;  // NOLINT(readability-identifier-naming): the name is PCRE2's.

namespace troupe {

/// Every failure is a SetupError that starts with `place`.
class ModulePattern {
 public:
  ModulePattern(std::string_view pattern, std::string place);

  /// Whether it matches the whole name, or all that follows one of its dots.
  bool matches(std::string_view module) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
  std::string place_;
};

}  // namespace troupe
