// What a pattern matches by PCRE2, the reference for the grammar's own patterns.
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include <pcre2.h>

namespace troupe::test {

class Pcre {
 public:
  enum class Match : std::uint8_t { whole, anywhere };

  Pcre(std::string_view pattern, Match match) {
    const std::uint32_t options = PCRE2_UTF | PCRE2_ALT_BSUX | PCRE2_NO_AUTO_POSSESS |
                                  PCRE2_NO_START_OPTIMIZE |
                                  (match == Match::whole ? PCRE2_ANCHORED | PCRE2_ENDANCHORED : 0);
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(units(pattern), pattern.size(), options, &error, &offset, nullptr));
  }

  /// Unset if PCRE2 refused the pattern, or gave up on the text.
  std::optional<bool> matches(std::string_view text) const {
    if (!code_) return std::nullopt;
    const int result =
        pcre2_match(code_.get(), units(text), text.size(), 0, 0, data_.get(), nullptr);
    if (result < PCRE2_ERROR_NOMATCH) return std::nullopt;
    return result >= 0;
  }

 private:
  static PCRE2_SPTR units(std::string_view bytes) {
    return reinterpret_cast<PCRE2_SPTR>(bytes.empty() ? "" : bytes.data());
  }

  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code_{nullptr, pcre2_code_free};
  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data_{
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
};

}  // namespace troupe::test
