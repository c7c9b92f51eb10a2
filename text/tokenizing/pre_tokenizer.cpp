#include "text/tokenizing/pre_tokenizer.hpp"

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "core/support/utf8.hpp"
#include "text/tokenizing/bert_text.hpp"
#include "text/tokenizing/byte_spelling.hpp"
#include "text/tokenizing/growth.hpp"
#include "text/tokenizing/metaspace.hpp"
#include "text/tokenizing/pattern.hpp"
#include "text/tokenizing/unicode.hpp"

namespace troupe::tokenizing {
namespace {

using Step = PreTokenizer::Step;

constexpr std::string_view gpt2_words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// The reference takes these from Rust's tables, which have the numbers of Unicode 17 too.
constexpr std::string_view digit = R"([\p{N}\x{11DE0}-\x{11DE9}\x{16FF4}-\x{16FF6}])";

/// What becomes of a delimiter.
enum class Behavior : std::uint8_t { removed, isolated, with_previous, with_next, contiguous };

Behavior read_behavior(const Spec& spec) {
  const std::string_view name = spec.string();
  if (name == "Removed") return Behavior::removed;
  if (name == "Isolated") return Behavior::isolated;
  if (name == "MergedWithPrevious") return Behavior::with_previous;
  if (name == "MergedWithNext") return Behavior::with_next;
  if (name == "Contiguous") return Behavior::contiguous;
  spec.refuse("Removed, Isolated, MergedWithPrevious, MergedWithNext, Contiguous");
}

/// Takes a piece as a series of spans, each a delimiter or not, and joins or parts neighbours.
class Cutter {
 public:
  Cutter(Piece piece, Behavior behavior, const OnPiece& emit)
      : piece_(piece), behavior_(behavior), emit_(emit) {}

  std::size_t position() const { return end_; }

  void add_span(std::size_t end, bool is_delimiter) {
    if (!joins(is_delimiter)) cut();
    if (is_delimiter && behavior_ == Behavior::removed) begin_ = end;
    end_ = end;
    after_delimiter_ = is_delimiter;
  }

  void cut() {
    if (begin_ < end_)
      emit_({piece_.text.substr(begin_, end_ - begin_), piece_.starts_prompt && begin_ == 0});
    begin_ = end_;
  }

 private:
  bool joins(bool is_delimiter) const {
    if (behavior_ == Behavior::with_previous) return is_delimiter && !after_delimiter_;
    if (behavior_ == Behavior::with_next) return after_delimiter_ && !is_delimiter;
    return behavior_ == Behavior::contiguous && is_delimiter == after_delimiter_;
  }

  Piece piece_;
  Behavior behavior_;
  const OnPiece& emit_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  bool after_delimiter_ = false;
};

struct Split {
  Pattern pattern;
  Behavior behavior = Behavior::isolated;
  bool invert = false;  ///< The delimiters are what lies between the matches.

  void operator()(Piece piece, const OnPiece& emit) const {
    Cutter cutter(piece, behavior, emit);
    pattern.for_each_match(piece.text, [&](std::size_t begin, std::size_t end) {
      if (cutter.position() < begin) cutter.add_span(begin, invert);
      cutter.add_span(end, !invert);
    });
    if (cutter.position() < piece.text.size()) cutter.add_span(piece.text.size(), invert);
    cutter.cut();
  }
};

/// Each character of a class is a delimiter.
struct SplitAtCharacters {
  bool (*is_delimiter)(char32_t);
  Behavior behavior;

  void operator()(Piece piece, const OnPiece& emit) const {
    Cutter cutter(piece, behavior, emit);
    for (std::size_t at = 0; at < piece.text.size();) {
      const Utf8Character character = first_character(piece.text.substr(at));
      if (is_delimiter(character.code_point)) {
        if (cutter.position() < at) cutter.add_span(at, false);
        cutter.add_span(at + character.size, true);
      }
      at += character.size;
    }
    if (cutter.position() < piece.text.size()) cutter.add_span(piece.text.size(), false);
    cutter.cut();
  }
};

void add_prefix_space(Piece piece, const OnPiece& emit) {
  if (piece.text.starts_with(' ')) return emit(piece);
  emit({std::string(" ").append(piece.text), piece.starts_prompt});
}

void spell_bytes(Piece piece, const OnPiece& emit) {
  emit({to_byte_alphabet(piece.text), piece.starts_prompt});
}

struct MarkSpaces {
  Metaspace settings;
  Pattern space = Pattern::literal(" ");

  void operator()(Piece piece, const OnPiece& emit) const {
    std::string text = space.replace(piece.text, settings.mark);
    const bool prepend = settings.prepend == Metaspace::Prepend::always ||
                         (settings.prepend == Metaspace::Prepend::first && piece.starts_prompt);
    if (prepend && !text.starts_with(settings.mark)) text.insert(0, settings.mark);
    emit({text, piece.starts_prompt});
  }
};

void add_steps(const Spec& spec, std::vector<Step>& steps, Growth& growth) {
  const std::string_view type = spec["type"].string();
  if (type == "ByteLevel") {
    growth.add(spec, 4);  // A byte may get a space in front, and each is spelled in two.
    if (spec["add_prefix_space"].flag(true)) steps.emplace_back(add_prefix_space);
    if (spec["use_regex"].flag(true)) steps.emplace_back(Split{Pattern::regex(gpt2_words)});
    steps.emplace_back(spell_bytes);
  } else if (type == "Split") {
    steps.emplace_back(Split{Pattern::read(spec["pattern"]), read_behavior(spec["behavior"]),
                             spec["invert"].flag(false)});
  } else if (type == "Digits") {
    const bool apart = spec["individual_digits"].flag(false);
    steps.emplace_back(
        Split{Pattern::regex(digit), apart ? Behavior::isolated : Behavior::contiguous});
  } else if (type == "Metaspace") {
    const Metaspace settings(spec);
    growth.add(spec, 1 + settings.mark.size());
    steps.emplace_back(MarkSpaces{settings});
    if (spec["split"].flag(true))
      steps.emplace_back(Split{Pattern::literal(settings.mark), Behavior::with_next});
  } else if (type == "WhitespaceSplit") {
    steps.emplace_back(SplitAtCharacters{is_white_space, Behavior::removed});
  } else if (type == "BertPreTokenizer") {
    steps.emplace_back(SplitAtCharacters{is_white_space, Behavior::removed});
    steps.emplace_back(SplitAtCharacters{is_bert_punctuation, Behavior::isolated});
  } else {
    spec["type"].refuse(
        "BertPreTokenizer, ByteLevel, Digits, Metaspace, Sequence, Split, WhitespaceSplit");
  }
}

}  // namespace

PreTokenizer::PreTokenizer(const Spec& spec) {
  Growth growth;
  for (const Spec& component : spec.components("pretokenizers"))
    add_steps(component, steps_, growth);
}

OnPiece PreTokenizer::feeding(OnPiece on_word) const {
  OnPiece chain = std::move(on_word);
  for (std::size_t remaining = steps_.size(); remaining > 0; --remaining) {
    chain = [&step = steps_[remaining - 1], rest = std::move(chain)](Piece piece) {
      step(piece, rest);
    };
  }
  return chain;
}

}  // namespace troupe::tokenizing
