#include "tools/report/wording.hpp"

#include <ctime>

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "core/support/utf8.hpp"

namespace troupe::report {
namespace {

/// Controls, line separators, and the marks that reorder the text around them.
bool is_acted_on(char32_t letter) {
  return letter < 0x20 || (letter >= 0x7F && letter <= 0x9F) || letter == 0x61C ||
         letter == 0x200E || letter == 0x200F || (letter >= 0x2028 && letter <= 0x202E) ||
         (letter >= 0x2066 && letter <= 0x2069);
}

/// With three significant digits or more.
std::string digits_of(double value) {
  return fmt::format("{:.{}f}", value, value >= 99.95 ? 0 : (value >= 9.995 ? 1 : 2));
}

}  // namespace

std::string printable(std::string_view text) {
  constexpr std::size_t max_bytes = 300;
  std::string out;
  for (std::string_view rest = first_bytes(text, max_bytes); !rest.empty();) {
    const char32_t letter = take_character(rest);
    out += is_acted_on(letter) ? fmt::format("\\u{:04x}", std::uint32_t{letter}) : to_utf8(letter);
  }
  return text.size() > max_bytes ? out + "..." : out;
}

std::string count_text(std::int64_t count) {
  return fmt::format("{}", fmt::group_digits(count));
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count_text(count), noun, count == 1 ? "" : "s");
}

std::string time_text(Duration time) {
  const double ms = 1e3 * to_seconds(time);
  if (ms < 0.9995) return fmt::format("{:.3f} ms", ms);
  return ms < 999.5 ? digits_of(ms) + " ms" : digits_of(ms / 1e3) + " s";
}

std::string share_text(double part, double whole) {
  return whole > 0 ? fmt::format("{:.1f}%", 100 * part / whole) : "-";
}

std::string date_text(double unix_time) {
  return fmt::format("{:%F %T} UTC", fmt::gmtime(static_cast<std::time_t>(unix_time)));
}

}  // namespace troupe::report
