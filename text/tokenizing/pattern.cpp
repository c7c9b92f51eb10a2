#include "text/tokenizing/pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8

#include <algorithm>
#include <array>
#include <cstdint>
#include <new>
#include <optional>

#include <fmt/format.h>
#include <pcre2.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
#include "text/tokenizing/unicode.hpp"

namespace troupe::tokenizing {
namespace {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// Backtracking steps for one match. The usual patterns give back a run of white space a
/// character at a time, so the default of ten million would refuse a long run.
constexpr std::uint32_t max_match_steps = 1 << 28;

std::string describe(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

PCRE2_SPTR code_units(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.data());
}

/// The length of the escape or the single byte that `rest` starts with.
std::size_t item_size(std::string_view rest) {
  if (rest[0] != '\\' || rest.size() < 3) return rest[0] == '\\' ? rest.size() : 1;
  const bool braces = rest[2] == '{' && (rest[1] == 'p' || rest[1] == 'P' || rest[1] == 'x');
  return braces ? std::min(rest.find('}'), rest.size() - 1) + 1 : 2;
}

bool starts_with_property(std::string_view rest) {
  return rest.starts_with("\\p") || rest.starts_with("\\P");
}

/// The length of the class with none inside it that `rest` starts with, up to `end`; or 0.
std::size_t plain_class_size(std::string_view rest, std::string_view end) {
  if (!rest.starts_with('[')) return 0;
  for (std::size_t at = 1; at < rest.size(); at += item_size(rest.substr(at))) {
    if (rest.substr(at).starts_with(end)) return at + end.size();
    if (rest[at] == '[' || rest[at] == ']') break;
  }
  return 0;
}

/// Kimi's pattern has classes of the form [A&&[B]], which PCRE2 lacks. Each becomes A where B
/// matches too.
std::string without_intersections(std::string_view rest) {
  std::string expression;
  while (!rest.empty()) {
    const std::size_t first = rest.starts_with("[^") ? 0 : plain_class_size(rest, "&&");
    const std::size_t second = first > 0 ? plain_class_size(rest.substr(first), "]") : 0;
    if (second > 0 && rest.substr(first + second).starts_with(']')) {
      expression +=
          fmt::format("(?:(?={}){}])", rest.substr(first, second), rest.substr(0, first - 2));
      rest.remove_prefix(first + second + 1);
    } else {
      // A class is copied up to any other inside it, whose bracket is then refused.
      const std::size_t opening = plain_class_size(rest, "[");
      const std::size_t size = opening > 0 ? opening : item_size(rest);
      expression += rest.substr(0, size);
      rest.remove_prefix(size);
    }
  }
  return expression;
}

/// A repeated group takes room for each turn, and the default would end a word at 1,000 letters.
pcre2_jit_stack* thread_stack(void* /*unused*/) {
  thread_local const Owned<pcre2_jit_stack> stack(
      pcre2_jit_stack_create(32 << 10, 16 << 20, nullptr), pcre2_jit_stack_free);
  return stack.get();
}

/// The first syntax that both engines accept with different meanings, or empty.
std::string_view find_foreign_syntax(std::string_view rest) {
  static constexpr std::array<std::string_view, 9> anywhere{"\\w", "\\W", "\\b", "\\B", "\\h",
                                                            "\\H", "\\v", "\\V", "\\Q"};
  static constexpr std::array<std::string_view, 2> inside_class{"[", "&&"};
  static constexpr std::array<std::string_view, 3> outside_class{"}+", "{,", "(?m"};
  for (bool in_class = false; !rest.empty(); rest.remove_prefix(item_size(rest))) {
    const auto first_of = [&](const auto& list) {
      const auto found =
          std::ranges::find_if(list, [&](auto item) { return rest.starts_with(item); });
      return found == list.end() ? std::string_view() : *found;
    };
    if (const auto found = first_of(anywhere); !found.empty()) return found;
    if (starts_with_property(rest) && item_size(rest) == 2) return rest.substr(0, 2);
    const auto found = in_class ? first_of(inside_class) : first_of(outside_class);
    if (!found.empty()) return found;
    in_class = in_class ? rest[0] != ']' : rest[0] == '[';
  }
  return {};
}

bool compiles(std::string_view expression) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  const Owned<pcre2_code> code(
      pcre2_compile(code_units(expression), expression.size(), PCRE2_UTF, &error, &offset, nullptr),
      pcre2_code_free);
  return code != nullptr;
}

/// To PCRE2, \p{Han} also holds what Han shares with other scripts, such as the ideographic full
/// stop. To Oniguruma it is what PCRE2 spells \p{sc:Han}, which compiles only for a script's name.
std::string with_strict_scripts(std::string_view rest) {
  std::string expression;
  for (; !rest.empty(); rest.remove_prefix(item_size(rest))) {
    std::string item(rest.substr(0, item_size(rest)));
    if (starts_with_property(item) && item.ends_with('}')) {
      const std::string strict = std::string(item).insert(item[3] == '^' ? 4 : 3, "sc:");
      if (compiles(strict)) item = strict;
    }
    expression += item;
  }
  return expression;
}

[[noreturn]] void refuse(std::string_view expression, std::string_view fault) {
  throw SetupError(fmt::format("tokenizer.json: the regular expression {} is not supported: {}",
                               quote(expression), fault));
}

}  // namespace

class Pattern::Regex {
 public:
  explicit Regex(std::string_view expression) {
    const std::string plain = without_intersections(expression);
    if (const auto syntax = find_foreign_syntax(plain); !syntax.empty()) {
      refuse(expression, fmt::format("PCRE2 reads its {} differently from Oniguruma", syntax));
    }
    int error = 0;
    PCRE2_SIZE offset = 0;
    constexpr auto options = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
    const std::string strict = with_strict_scripts(plain);
    code_.reset(
        pcre2_compile(code_units(strict), strict.size(), options, &error, &offset, nullptr));
    if (!code_) refuse(expression, fmt::format("{} at byte {}", describe(error), offset));
    if (!limits_) throw std::bad_alloc();
    pcre2_set_match_limit(limits_.get(), max_match_steps);
    pcre2_jit_stack_assign(limits_.get(), thread_stack, nullptr);
    // Where executable memory is forbidden this fails, and the interpreter takes over.
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
  }

  void for_each_match(std::string_view text, const OnMatch& on_match) const {
    std::optional<std::size_t> last_end;
    for (std::size_t from = 0; from <= text.size();) {
      const std::optional<Match> match = search(text, from);
      if (!match) return;
      // As in the reference, an empty match that touches the match before it does not count.
      if (match->end == last_end) {
        from += from < text.size() ? first_character(text.substr(from)).size : 1;
        continue;
      }
      on_match(match->begin, match->end);
      last_end = from = match->end;
    }
  }

  std::size_t min_characters() const {
    std::uint32_t count = 0;
    pcre2_pattern_info(code_.get(), PCRE2_INFO_MINLENGTH, &count);
    return count;
  }

 private:
  struct Match {
    std::size_t begin;
    std::size_t end;
  };

  std::optional<Match> search(std::string_view text, std::size_t from) const {
    thread_local const Owned<pcre2_match_data> data(pcre2_match_data_create(1, nullptr),
                                                    pcre2_match_data_free);
    const int result = pcre2_match(code_.get(), code_units(text), text.size(), from,
                                   PCRE2_NO_UTF_CHECK, data.get(), limits_.get());
    if (result == PCRE2_ERROR_NOMATCH) return std::nullopt;
    if (result < 0) {
      throw RequestError("prompt", "the tokenizer's regular expression gave up on the prompt: " +
                                       describe(result));
    }
    const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(data.get());
    return Match{offsets[0], offsets[1]};
  }

  Owned<pcre2_code> code_{nullptr, pcre2_code_free};
  Owned<pcre2_match_context> limits_{pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

Pattern Pattern::read(const Spec& spec) {
  if (spec["Regex"].present()) return regex(spec["Regex"].string());
  return literal(spec["String"].string());
}

Pattern Pattern::literal(std::string_view text) {
  if (text.empty()) return regex("");
  Pattern pattern;
  pattern.literal_ = text;
  return pattern;
}

Pattern Pattern::regex(std::string_view expression) {
  Pattern pattern;
  pattern.regex_ = std::make_shared<const Regex>(expression);
  return pattern;
}

void Pattern::for_each_match(std::string_view text, const OnMatch& on_match) const {
  if (text.empty()) return;
  if (regex_) {
    const std::optional<std::string> changed = with_stand_ins(text);
    regex_->for_each_match(changed ? *changed : text, on_match);
    return;
  }
  for (auto at = text.find(literal_); at != text.npos;
       at = text.find(literal_, at + literal_.size())) {
    on_match(at, at + literal_.size());
  }
}

std::size_t Pattern::min_bytes() const {
  return regex_ ? regex_->min_characters() : literal_.size();
}

std::string Pattern::replace(std::string_view text, std::string_view replacement) const {
  std::string out;
  std::size_t done = 0;
  for_each_match(text, [&](std::size_t begin, std::size_t end) {
    out += text.substr(done, begin - done);
    out += replacement;
    done = end;
  });
  out += text.substr(done);
  return out;
}

}  // namespace troupe::tokenizing
