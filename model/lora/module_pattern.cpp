#include "model/lora/module_pattern.hpp"

#include <array>
#include <new>
#include <utility>

#include <fmt/core.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "core/error.hpp"

namespace troupe {
namespace {

std::string pcre2_message(int error) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(error, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

PCRE2_SPTR code_units(const std::string& text) {
  return reinterpret_cast<PCRE2_SPTR>(text.c_str());
}

}  // namespace

ModulePattern::ModulePattern(std::string_view pattern, std::string place)
    : place_(std::move(place)) {
  // A name has a few dozen characters, so only a pattern that backtracks wildly meets the limit.
  const std::string whole = fmt::format(R"((*LIMIT_MATCH=10000)(.*\.)?({})$)", pattern);
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code =
      pcre2_compile(code_units(whole), whole.size(), PCRE2_ANCHORED, &error, &offset, nullptr);
  if (code == nullptr) {
    throw SetupError(
        fmt::format("{} is not a regular expression: {}", place_, pcre2_message(error)));
  }
  code_.reset(code, pcre2_code_free);
}

bool ModulePattern::matches(std::string_view module) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  if (!data) throw std::bad_alloc();
  const std::string name(module);
  const int result =
      pcre2_match(code_.get(), code_units(name), name.size(), 0, 0, data.get(), nullptr);
  if (result >= PCRE2_ERROR_NOMATCH) return result >= 0;
  throw SetupError(fmt::format("{} cannot be matched: {}", place_, pcre2_message(result)));
}

}  // namespace troupe
