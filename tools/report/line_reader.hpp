// Reads a text file a line at a time, in bounded memory, however it was saved.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib's.

namespace troupe::report {

/// Takes UTF-8 or UTF-16, gzipped or not, with any kind of line break.
class LineReader {
 public:
  /// Far more than the record of the largest request.
  static constexpr std::size_t max_line_bytes = 64 << 20;

  struct Line {
    std::int64_t number = 0;
    std::string text;          ///< UTF-8, with no byte-order mark or blanks around it.
    bool is_too_long = false;  ///< `text` is then only its start.
  };

  /// "-" is standard input. Throws std::runtime_error, with the cause, as `next` does.
  explicit LineReader(const std::string& path);

  /// The next line that is not blank, or nothing at the end.
  std::optional<Line> next();

  const std::string& name() const { return name_; }
  /// Whether a gzip stream stopped short of its end.
  bool is_cut_short() const { return is_cut_short_; }

 private:
  std::optional<Line> next_or_blank();
  bool refill();
  std::string read_bytes();

  std::string name_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::optional<std::string> utf16_mark_;  ///< Unset until the first read, and empty for UTF-8.
  std::string undecoded_;                  ///< Half a pair of surrogates, if a read ended in one.
  std::string chunk_;
  std::string_view unread_;
  std::int64_t line_number_ = 0;
  bool follows_carriage_return_ = false;
  bool is_cut_short_ = false;
};

}  // namespace troupe::report
