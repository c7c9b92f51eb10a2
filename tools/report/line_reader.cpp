#include "tools/report/line_reader.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <utility>

#include <fmt/core.h>
#include <unistd.h>
#include <zlib.h>

#include "model/checkpoint/text_file.hpp"
#include "tools/report/wording.hpp"

namespace troupe::report {
namespace {

constexpr unsigned chunk_bytes = 1 << 16;
constexpr std::string_view little_endian_mark = "\xFF\xFE";
constexpr std::string_view big_endian_mark = "\xFE\xFF";

/// Joined files leave a byte-order mark on any line. 1A is the end-of-file mark of DOS.
void trim(std::string& line) {
  constexpr std::string_view blanks = " \t\x1A";
  line.erase(line.find_last_not_of(blanks) + 1);
  line.erase(0, line.find_first_not_of(blanks));
  if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
}

bool ends_in_high_surrogate(std::string_view bytes, std::string_view mark) {
  if (bytes.size() < 2) return false;
  return (bytes[bytes.size() - (mark == little_endian_mark ? 1 : 2)] & 0xFC) == 0xD8;
}

}  // namespace

LineReader::LineReader(const std::string& path)
    : name_(path == "-" ? "standard input" : printable(path)),
      file_(path == "-" ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rb"), gzclose) {
  if (!file_)
    throw std::runtime_error(fmt::format("cannot open {}: {}", name_, std::strerror(errno)));
}

std::optional<LineReader::Line> LineReader::next() {
  while (std::optional<Line> line = next_or_blank()) {
    trim(line->text);
    if (!line->text.empty()) return line;
  }
  return std::nullopt;
}

std::optional<LineReader::Line> LineReader::next_or_blank() {
  Line line{++line_number_, {}, false};
  while (!unread_.empty() || refill()) {
    if (std::exchange(follows_carriage_return_, false) && unread_.front() == '\n') {
      unread_.remove_prefix(1);
      continue;
    }
    const auto is_break = [](char byte) { return byte == '\n' || byte == '\r'; };
    const std::size_t size = std::ranges::find_if(unread_, is_break) - unread_.begin();
    line.is_too_long |= line.text.size() + size > max_line_bytes;
    if (!line.is_too_long) line.text += unread_.substr(0, size);
    unread_.remove_prefix(size);
    if (unread_.empty()) continue;
    follows_carriage_return_ = unread_.front() == '\r';
    unread_.remove_prefix(1);
    return line;
  }
  if (line.text.empty()) return std::nullopt;
  return line;
}

bool LineReader::refill() {
  std::string bytes = std::exchange(undecoded_, {}) + read_bytes();
  if (!utf16_mark_) {
    const bool is_utf16 =
        bytes.starts_with(little_endian_mark) || bytes.starts_with(big_endian_mark);
    utf16_mark_ = bytes.substr(0, is_utf16 ? 2 : 0);
    bytes.erase(0, utf16_mark_->size());
  }
  if (!utf16_mark_->empty()) {
    if (bytes.size() > 2 && ends_in_high_surrogate(bytes, *utf16_mark_)) {
      undecoded_ = bytes.substr(bytes.size() - 2);
      bytes.resize(bytes.size() - 2);
    }
    bytes = decode_text(*utf16_mark_ + bytes, name_);
  }
  chunk_ = std::move(bytes);
  unread_ = chunk_;
  return !unread_.empty();
}

/// A whole chunk, unless the file ends first.
std::string LineReader::read_bytes() {
  std::string bytes(chunk_bytes, '\0');
  const int size = gzread(file_.get(), bytes.data(), chunk_bytes);
  const int system_error = errno;
  int error = Z_OK;
  gzerror(file_.get(), &error);
  is_cut_short_ |= error == Z_BUF_ERROR;
  if (error != Z_OK && error != Z_BUF_ERROR) {
    throw std::runtime_error(
        fmt::format("cannot read {}: {}", name_,
                    error == Z_ERRNO ? std::strerror(system_error) : "its gzip data is damaged"));
  }
  bytes.resize(std::max(size, 0));
  return bytes;
}

}  // namespace troupe::report
