#include "text/jinja/lexer.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
#include "text/jinja/error.hpp"
#include "text/jinja/strings.hpp"

namespace troupe::jinja {
namespace {

using Kind = Token::Kind;

/// With LF for every line ending, and without the last of them. A byte-order mark goes too: it
/// comes with a template that a shell has pasted from a file.
std::string normalize(std::string_view source) {
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  std::string text;
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (!source.substr(i).starts_with("\r\n")) text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  if (const std::size_t valid = valid_utf8_prefix(text); valid < text.size()) {
    const auto line = std::ranges::count(text.substr(0, valid), '\n') + 1;
    fail_at(static_cast<int>(line), "the text is not valid UTF-8");
  }
  return text;
}

bool is_ascii_digit(char byte) {
  return byte >= '0' && byte <= '9';
}

bool is_name_character(char32_t character) {
  return character == '_' || is_letter(character) || is_digit(character);
}

bool starts_with_mark(std::string_view text) {
  return text.starts_with('-') || text.starts_with('+');
}

/// If `text` opens with the tag `{% keyword %}`, what is left of it from the closing mark on.
std::optional<std::string_view> match_tag(std::string_view text, std::string_view keyword) {
  text.remove_prefix(2);
  text = strip_space(text.substr(starts_with_mark(text) ? 1 : 0), Side::left);
  if (!text.starts_with(keyword)) return std::nullopt;
  text = strip_space(text.substr(keyword.size()), Side::left);
  if (!text.substr(starts_with_mark(text) ? 1 : 0).starts_with("%}")) return std::nullopt;
  return text;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Token> run() {
    while (!rest_.empty()) {
      read_text(find_tag());
      if (rest_.starts_with("{#")) {
        skip_comment();
      } else if (rest_.starts_with("{{")) {
        read_tag(Kind::print_begin, "}}", Kind::print_end);
      } else if (rest_.starts_with("{%") && !read_raw()) {
        read_tag(Kind::block_begin, "%}", Kind::block_end);
      }
    }
    emit(Kind::end, "");
    return std::move(tokens_);
  }

 private:
  char peek(std::size_t offset = 0) const { return offset < rest_.size() ? rest_[offset] : '\0'; }

  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip_to(std::string_view suffix) { take(rest_.size() - suffix.size()); }
  void skip_space() { skip_to(strip_space(rest_, Side::left)); }
  char previous() const {
    return rest_.size() == source_.size() ? '\n' : source_[source_.size() - rest_.size() - 1];
  }
  void emit(Kind kind, std::string_view text) {
    tokens_.push_back({kind, std::string(text), line_});
  }

  std::size_t find_tag() const {
    std::size_t offset = rest_.find('{');
    while (offset != npos && std::string_view("{%#").find(peek(offset + 1)) == npos) {
      offset = rest_.find('{', offset + 1);
    }
    return offset;
  }

  /// Takes the text before a tag, less the white space that the tag strips.
  void read_text(std::size_t size) {
    const bool starts_line = previous() == '\n';
    std::string_view text = take(size);
    if (peek(2) == '-') {
      text = strip_space(text, Side::right);
    } else if (!rest_.empty() && peek(1) != '{' && peek(2) != '+') {
      const std::size_t line_start = text.rfind('\n') + 1;
      const bool blank = strip_space(text.substr(line_start), Side::left).empty();
      if (blank && (line_start > 0 || starts_line)) text = text.substr(0, line_start);
    }
    if (!text.empty()) emit(Kind::text, text);
  }

  void skip_opening() { take(starts_with_mark(rest_.substr(2)) ? 3 : 2); }

  /// Takes `closing` with its mark and the white space that it strips, if it comes next.
  bool skip_closing(std::string_view closing) {
    const bool is_block = closing != "}}";
    const char mark = peek() == '-' || (is_block && peek() == '+') ? peek() : '\0';
    const std::size_t mark_size = mark == '\0' ? 0 : 1;
    if (!rest_.substr(mark_size).starts_with(closing)) return false;
    take(mark_size + closing.size());
    if (mark == '-') skip_space();
    if (mark == '\0' && is_block && peek() == '\n') take(1);
    return true;
  }

  void skip_comment() {
    const int line = line_;
    skip_opening();
    while (!skip_closing("#}")) {
      if (take(1).empty()) fail_at(line, "the comment is not closed");
    }
  }

  bool read_raw() {
    const auto opening_end = match_tag(rest_, "raw");
    if (!opening_end) return false;
    skip_to(*opening_end);
    // Unlike every other tag, this one keeps the newline after it.
    if (peek() == '%') {
      take(2);
    } else {
      skip_closing("%}");
    }
    for (std::size_t at = rest_.find("{%"); at != npos; at = rest_.find("{%", at + 1)) {
      if (const auto closing = match_tag(rest_.substr(at), "endraw")) {
        read_text(at);
        skip_to(*closing);
        return skip_closing("%}");
      }
    }
    fail_at(line_, "the raw block is not closed");
  }

  void read_tag(Kind begin, std::string_view closing, Kind end) {
    const int first_line = line_;
    emit(begin, rest_.substr(0, 2));
    skip_opening();
    open_braces_ = 0;
    while (true) {
      skip_space();
      const int line = line_;
      if (open_braces_ <= 0 && skip_closing(closing)) {
        tokens_.push_back({end, std::string(closing), line});
        return;
      }
      if (rest_.empty()) fail_at(first_line, "the tag is not closed with {}", closing);
      read_token();
    }
  }

  void read_token() {
    if (is_ascii_digit(peek())) return read_number();
    if (peek() == '"' || peek() == '\'') return read_string();
    if (const std::size_t size = name_size(); size > 0) return emit(Kind::name, take(size));
    for (const std::string_view pair : {"**", "//", "==", "!=", "<=", ">="}) {
      if (rest_.starts_with(pair)) return emit(Kind::symbol, take(2));
    }
    if (std::string_view("+-*/%~[](){}<>=.:|,").find(peek()) == npos) {
      fail_at(line_, "unexpected character {}", quote(take(first_character(rest_).size)));
    }
    if (peek() == '{' || peek() == '}') open_braces_ += peek() == '{' ? 1 : -1;
    emit(Kind::symbol, take(1));
  }

  std::size_t name_size() const {
    std::string_view after = rest_;
    while (!after.empty() && is_name_character(first_character(after).code_point)) {
      take_character(after);
    }
    return rest_.size() - after.size();
  }

  std::size_t digits_end(std::size_t offset) const {
    while (is_ascii_digit(peek(offset)) ||
           (peek(offset) == '_' && is_ascii_digit(peek(offset + 1)))) {
      ++offset;
    }
    return offset;
  }

  std::size_t real_end(std::size_t offset) const {
    if (peek(offset) == '.' && is_ascii_digit(peek(offset + 1))) offset = digits_end(offset + 1);
    if (peek(offset) != 'e' && peek(offset) != 'E') return offset;
    const std::size_t exponent = offset + (starts_with_mark(rest_.substr(offset + 1)) ? 2 : 1);
    return is_ascii_digit(peek(exponent)) ? digits_end(exponent) : offset;
  }

  void read_number() {
    const bool prefixed = peek() == '0' && std::string_view("bBoOxX").find(peek(1)) != npos;
    const std::size_t whole = prefixed ? name_size() : digits_end(0);
    // In `rows.0.1` the digits are two indices.
    const std::size_t size = prefixed || previous() == '.' ? whole : real_end(whole);
    emit(size == whole ? Kind::integer : Kind::real, take(size));
    std::erase(tokens_.back().text, '_');
  }

  void read_string() {
    const int line = line_;
    const char delimiter = take(1)[0];
    std::string text;
    while (peek() != delimiter) {
      if (rest_.empty()) fail_at(line, "the string is not closed");
      const char byte = take(1)[0];
      text += byte == '\\' ? read_escape() : std::string(1, byte);
    }
    take(1);
    tokens_.push_back({Kind::string, std::move(text), line});
  }

  /// Python's escapes. One that it does not know keeps its backslash.
  std::string read_escape() {
    if (const std::size_t index = std::string_view("\\'\"abfnrtv").find(peek()); index != npos) {
      take(1);
      return {"\\'\"\a\b\f\n\r\t\v"[index]};
    }
    if (const std::size_t index = std::string_view("xuU").find(peek()); index != npos) {
      take(1);
      return read_code_point(std::size_t{2} << index, 16);
    }
    if (peek() >= '0' && peek() <= '7') {
      return read_code_point(std::min<std::size_t>(rest_.find_first_not_of("01234567"), 3), 8);
    }
    if (peek() == 'N') fail_at(line_, "the escape \\N is not supported");
    if (peek() != '\n') return "\\";
    take(1);
    return "";
  }

  std::string read_code_point(std::size_t size, int base) {
    const std::string_view digits = take(size);
    std::uint32_t code = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, base).ptr;
    const bool complete = static_cast<std::size_t>(end - digits.data()) == size;
    if (!complete || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) {
      fail_at(line_, "an escape does not name a character");
    }
    return to_utf8(code);
  }

  std::string_view source_;
  std::string_view rest_;
  int line_ = 1;
  int open_braces_ = 0;  ///< Inside a dict, `}}` does not close the tag.
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  return Lexer(normalize(source)).run();
}

}  // namespace troupe::jinja
